from django.db import migrations


def schedule_backups(apps, schema_editor):
    policy = apps.get_model("provisioning", "BackupPolicy")
    databases = apps.get_model("provisioning", "Database").objects
    managed = databases.filter(deleted_at=None, deployment__managed=True)
    policy.objects.bulk_create(policy(database=database) for database in managed)


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0003_backups_and_shape")]
    operations = [migrations.RunPython(schedule_backups, migrations.RunPython.noop)]
