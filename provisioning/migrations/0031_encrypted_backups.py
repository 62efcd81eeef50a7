from django.db import migrations, models

import controlplane.encryption


def skip_reroute(apps, schema_editor):
    """A backup takes no lock now, so the step that turned other members away from its source is gone."""
    unfinished = apps.get_model("provisioning", "Operation").objects.filter(
        state__in=("queued", "running", "paused")
    )
    for operation in unfinished.filter(step="backup_reroute"):
        operation.step = operation.memory["frames"][-1]["tasks"][0]["step"] = "backup_choose"
        operation.save(update_fields=["step", "memory"])


class Migration(migrations.Migration):
    dependencies = [
        ("provisioning", "0030_shared_replica_sets"),
    ]

    operations = [
        migrations.CreateModel(
            name="BackupKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("secret", controlplane.encryption.EncryptedTextField()),
                (
                    "shown_at",
                    models.DateTimeField(
                        help_text="When the operator was told to keep it elsewhere.", null=True
                    ),
                ),
                (
                    "confirmed_at",
                    models.DateTimeField(help_text="When the operator gave that copy back.", null=True),
                ),
            ],
        ),
        migrations.AddField(
            model_name="backup",
            name="is_repository_closed",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="backup",
            name="repository",
            field=models.CharField(blank=True, db_default="", default="", max_length=200),
        ),
        migrations.AlterField(
            model_name="backup",
            name="locked_seconds",
            field=models.FloatField(default=0, help_text="0, unless it is of format 1."),
        ),
        migrations.AlterField(
            model_name="backup",
            name="sha256",
            field=models.CharField(
                blank=True,
                help_text="Its restic snapshot's id, or in format 1 that of SHA256SUMS.",
                max_length=64,
            ),
        ),
        migrations.AlterField(
            model_name="backup",
            name="stored_bytes",
            field=models.BigIntegerField(default=0, help_text="What it added to the store."),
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
                    ("checkpoints", "Checkpoints"),
                    ("balancer", "Balancer"),
                    ("history", "History"),
                ],
                max_length=20,
            ),
        ),
        migrations.RunPython(skip_reroute, migrations.RunPython.noop),
    ]
