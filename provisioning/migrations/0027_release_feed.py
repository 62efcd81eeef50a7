import django.db.models.deletion
from django.db import migrations, models


def pin_own_default(apps, schema_editor):
    """An operator who made a tarball or a folder the default meant that build."""
    versions = apps.get_model("provisioning", "Version").objects
    versions.filter(is_default=True).exclude(source="conda-forge").update(is_pinned=True)


class Migration(migrations.Migration):
    dependencies = [
        ("provisioning", "0026_plans"),
    ]

    operations = [
        migrations.CreateModel(
            name="FeedRelease",
            fields=[
                ("version", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("builds", models.JSONField(default=dict)),
                (
                    "was_added",
                    models.BooleanField(default=False, help_text="So that it stays out if it is deleted."),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ReleaseFeed",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "requested_at",
                    models.DateTimeField(help_text="While an operator waits for a check.", null=True),
                ),
                ("due_at", models.DateTimeField(help_text="Null is at once.", null=True)),
                ("checked_at", models.DateTimeField(null=True)),
                ("read_at", models.DateTimeField(help_text="When a check last succeeded.", null=True)),
                ("error", models.TextField(blank=True)),
                ("notes", models.JSONField(default=list)),
            ],
        ),
        migrations.AddField(
            model_name="host",
            name="system",
            field=models.CharField(
                blank=True, db_default="", default="", help_text="Chooses its official builds.", max_length=60
            ),
        ),
        migrations.AddField(
            model_name="version",
            name="is_pinned",
            field=models.BooleanField(
                db_default=False, default=False, help_text="The default stays here when a newer patch comes."
            ),
        ),
        migrations.AlterField(
            model_name="version",
            name="source",
            field=models.CharField(
                choices=[
                    ("conda-forge", "conda-forge"),
                    ("official", "Official build"),
                    ("tarball", "Tarball"),
                    ("folder", "Folder"),
                ],
                default="conda-forge",
                max_length=20,
            ),
        ),
        migrations.CreateModel(
            name="BuildTrial",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("fault", models.TextField(blank=True)),
                ("tried_at", models.DateTimeField()),
                (
                    "host",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="provisioning.host"
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trials",
                        to="provisioning.version",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("host", "version"), name="one_trial_of_a_build")
                ],
            },
        ),
        migrations.RunPython(pin_own_default, migrations.RunPython.noop),
    ]
