from django.db import migrations
from django.utils import timezone


def look_at_every_user(apps, schema_editor):
    """The pass that compares users with MongoDB gives them the roles for mongodump and mongorestore."""
    users = apps.get_model("provisioning", "DatabaseUser").objects.filter(check_at=None)
    alive = ("creating", "ready")
    users.filter(database__deployment__state__in=alive, database__sandbox_state__in=alive).update(
        check_at=timezone.now()
    )


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0021_paused_expiry")]
    operations = [migrations.RunPython(look_at_every_user, migrations.RunPython.noop)]
