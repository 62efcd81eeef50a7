from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0040_plainer_labels")]

    operations = [
        migrations.AddField(
            model_name="operation",
            name="estimate",
            field=models.JSONField(
                help_text="How far it is, and the time left: engine/progress.py.", null=True
            ),
        ),
    ]
