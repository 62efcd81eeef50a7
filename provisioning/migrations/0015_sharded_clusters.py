from django.db import migrations, models

SHARDED = {
    "name": "Sharded",
    "description": "Two shards of three members, with config servers and two routers. Add shards as it grows.",
    "topology": "sharded",
    "members": [{}] * 3,
    "shards": 2,
    "memory_mb": 1024,
    "io_mb_per_second": 250,
    "storage_gb": 8,
    "price": 300,
    "price_per_extra_gb": 25,
}


def ship(apps, schema_editor):
    apps.get_model("provisioning", "Plan").objects.get_or_create(slug="sharded", defaults=SHARDED)


class Migration(migrations.Migration):
    dependencies = [
        ("provisioning", "0014_list_indexes"),
    ]

    operations = [
        migrations.AddField(
            model_name="backup",
            name="shard_keys",
            field=models.JSONField(help_text="By collection. Null unless it is a cluster's.", null=True),
        ),
        migrations.AddField(
            model_name="member",
            name="part",
            field=models.CharField(blank=True, db_default="", default="", max_length=20),
        ),
        migrations.AddField(
            model_name="plan",
            name="shards",
            field=models.PositiveSmallIntegerField(
                db_default=0,
                default=0,
                help_text="Of a new cluster. Each, and the config servers, has `members`.",
            ),
        ),
        migrations.AlterField(
            model_name="deployment",
            name="topology",
            field=models.CharField(
                choices=[
                    ("standalone", "Standalone"),
                    ("replica_set", "Replica set"),
                    ("sharded", "Sharded cluster"),
                ],
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="loan",
            name="kind",
            field=models.CharField(
                choices=[
                    ("freeze", "Freeze"),
                    ("heartbeats", "Heartbeats"),
                    ("canary", "Canary"),
                    ("write_lock", "Write Lock"),
                    ("balancer", "Balancer"),
                    ("history", "History"),
                ],
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="member",
            name="role",
            field=models.CharField(
                choices=[
                    ("primary", "primary"),
                    ("secondary", "secondary"),
                    ("arbiter", "arbiter"),
                    ("standalone", "standalone"),
                    ("router", "router"),
                    ("starting", "starting"),
                    ("recovering", "recovering"),
                    ("down", "down"),
                ],
                default="starting",
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="operation",
            name="kind",
            field=models.CharField(
                choices=[
                    ("create", "Create"),
                    ("change_version", "Change version"),
                    ("finalize_version", "Finalize version"),
                    ("restart", "Restart"),
                    ("step_down", "Step down"),
                    ("delete", "Delete"),
                    ("backup", "Back up"),
                    ("restore", "Restore"),
                    ("drill", "Restore drill"),
                    ("prepare_download", "Prepare download"),
                    ("clone", "Clone"),
                    ("copy_in", "Copy in"),
                    ("rehearse", "Rehearse"),
                    ("convert", "Convert to a replica set"),
                    ("add_member", "Add member"),
                    ("remove_member", "Remove member"),
                    ("change_member", "Change member"),
                    ("resync_member", "Resync member"),
                    ("resize_oplog", "Resize oplog"),
                    ("move_member", "Move member"),
                    ("change_plan", "Change plan"),
                    ("set_options", "Set options"),
                    ("add_shard", "Add shard"),
                    ("shard_collection", "Shard collection"),
                    ("switch_balancer", "Switch balancer"),
                    ("build_index", "Build index"),
                ],
                max_length=30,
            ),
        ),
        migrations.AlterField(
            model_name="plan",
            name="topology",
            field=models.CharField(
                choices=[
                    ("standalone", "Standalone"),
                    ("replica_set", "Replica set"),
                    ("sharded", "Sharded cluster"),
                ],
                max_length=20,
            ),
        ),
        migrations.RunPython(ship, migrations.RunPython.noop),
    ]
