from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0022_tool_roles")]
    operations = [
        migrations.RenameField("database", "over_quota_since", "restricted_at"),
        migrations.AlterField("database", "restricted_at", models.DateTimeField(null=True)),
        migrations.AddField(
            "database", "restriction", models.CharField(blank=True, db_default="", default="", max_length=20)
        ),
        migrations.AddField(
            "database", "stop", models.CharField(blank=True, db_default="", default="", max_length=20)
        ),
        migrations.AddField("database", "stopped_at", models.DateTimeField(null=True)),
        migrations.AddField(
            "member",
            "killed_at",
            models.DateTimeField(help_text="When the kernel last ended it for lack of memory.", null=True),
        ),
        migrations.AddField(
            "member",
            "files",
            models.PositiveIntegerField(db_default=0, default=0, help_text="Collections and indexes."),
        ),
        migrations.AddField(
            "member",
            "file_limit",
            models.PositiveIntegerField(db_default=0, default=0, help_text="No new ones from here on."),
        ),
    ]
