from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0033_cluster_parts")]

    operations = [
        migrations.AlterField(
            model_name="loan",
            name="kind",
            field=models.CharField(
                choices=[
                    ("freeze", "Freeze"),
                    ("heartbeats", "Heartbeats"),
                    ("canary", "Canary"),
                    ("write_lock", "Write Lock"),
                    ("checkpoints", "Checkpoints"),
                    ("balancer", "Balancer"),
                    ("history", "History"),
                    ("staging", "Staging"),
                ],
                max_length=20,
            ),
        ),
    ]
