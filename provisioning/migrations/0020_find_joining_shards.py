from django.db import migrations


def find_joining_shards(apps, schema_editor):
    """Until now, only the memory of the last attempt to add a shard said that it had not joined."""
    attempts = apps.get_model("provisioning", "Operation").objects.filter(
        kind="add_shard", memory__has_key="shard"
    )
    for attempt in {row.deployment_id: row for row in attempts.order_by("created_at")}.values():
        deployment, shard = attempt.deployment_id, attempt.memory["shard"]
        members = apps.get_model("provisioning", "Member").objects.filter(deployment=deployment, part=shard)
        if attempt.state == "succeeded" or not members.exists():
            continue
        apps.get_model("provisioning", "Deployment").objects.filter(pk=deployment).update(joining_shard=shard)
        if attempt.state == "cancelled":
            # By a restore, so it may have joined. The next attempt removes a shard that is not meant to run.
            members.exclude(address="").update(should_run=True)


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0019_joining_shard_and_user_inventory")]

    operations = [migrations.RunPython(find_joining_shards, migrations.RunPython.noop)]
