requires_ansible: ">=2.16"
action_groups:
  all: [backup_policy, database, database_user, notification_channel]
