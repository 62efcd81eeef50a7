from django.db import migrations


def lift(apps, schema_editor):
    apps.get_model("accounts", "Team").objects.update(database_limit=None)


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_database_limit")]
    operations = [migrations.RunPython(lift, migrations.RunPython.noop)]
