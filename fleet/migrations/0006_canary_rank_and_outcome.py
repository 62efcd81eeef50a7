from django.db import migrations, models
from django.db.models import OuterRef, Subquery


def fill(apps, schema_editor):
    targets = apps.get_model("fleet", "Target").objects
    targets.filter(deployment__is_shared=True).update(canary_rank=1)
    targets.filter(reason__startswith="It may fail.").update(canary_rank=2)
    # Where another ending left a deployment was not recorded. What it runs now is the nearest to that.
    for states, app, model, key in (
        (["succeeded"], "fleet", "Campaign", "campaign"),
        (["failed", "skipped"], "provisioning", "Deployment", "deployment"),
    ):
        version = apps.get_model(app, model).objects.filter(pk=OuterRef(key)).values("version")
        targets.filter(state__in=states).update(to_version=Subquery(version))


class Migration(migrations.Migration):
    dependencies = [("fleet", "0005_heroku_app_tls")]

    operations = [
        migrations.AddField(
            model_name="target",
            name="canary_rank",
            field=models.PositiveSmallIntegerField(
                choices=[(0, "Dedicated"), (1, "Shared"), (2, "Would Fail")], default=0
            ),
        ),
        migrations.AddField(
            model_name="target",
            name="to_version",
            field=models.CharField(blank=True, help_text="What it ran when its turn ended.", max_length=40),
        ),
        migrations.RunPython(fill, migrations.RunPython.noop),
    ]
