from django.db import migrations, models

STATES = [
    ("creating", "Creating"),
    ("ready", "Ready"),
    ("failed", "Could not be created"),
    ("deleting", "Deleting"),
    ("deleted", "Deleted"),
]


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0009_hosts")]
    operations = [
        migrations.AddField(
            "database",
            "over_quota_since",
            models.DateTimeField(help_text="While a sandbox's data may not grow.", null=True),
        ),
        migrations.AddField(
            "database", "sandbox_state", models.CharField(choices=STATES, default="ready", max_length=20)
        ),
    ]
