from django.db import migrations, models

import provisioning.models.operations


def flag():
    return models.BooleanField(db_default=False, default=False)


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0024_more_memory")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameModel("Step", "TimelineEntry"),
                migrations.AlterModelTable("TimelineEntry", "provisioning_step"),
            ]
        ),
        migrations.AlterField(
            "operation",
            "kind",
            models.CharField(choices=provisioning.models.operations.kind_choices, max_length=30),
        ),
        migrations.AddField(
            "operation",
            "second_deployment",
            models.ForeignKey("provisioning.deployment", models.PROTECT, null=True, related_name="+"),
        ),
        migrations.AddField(
            "operation",
            "asks",
            models.CharField(
                blank=True,
                db_default="",
                default="",
                help_text="What it waits for a person to approve.",
                max_length=60,
            ),
        ),
        migrations.AddField("operation", "is_approved", flag()),
        migrations.AddField("database", "has_served", flag()),
        migrations.AddField("database", "has_final_backup", flag()),
        migrations.AddField("database", "is_removal_begun", flag()),
        migrations.AddField("deployment", "previous_size", models.JSONField(null=True)),
        migrations.AddField("member", "is_final_source", flag()),
        migrations.AddField("member", "has_damaged_files", flag()),
    ]
