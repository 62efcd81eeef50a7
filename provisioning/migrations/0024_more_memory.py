from django.db import migrations

# A plan that an operator has given another size keeps it.
MEMORY_MB = {"sandbox": 2048, "single": 1024, "production": 1024, "sharded": 1024, "large": 2560}


def ship(apps, schema_editor):
    plans, databases, options = (
        apps.get_model("provisioning", name).objects for name in ("Plan", "Database", "AllowedOption")
    )
    for slug, shipped in MEMORY_MB.items():
        plans.filter(slug=slug, memory_mb=shipped).update(memory_mb=2 * shipped)
    databases.exclude(restricted_at=None).update(restriction="quota")
    options.filter(name="setParameter.planCacheSize", default="5%").update(default="5% of the plan's memory")
    for option in options.filter(name="setParameter.allowDiskUseByDefault"):
        option.description = option.description.replace("100 MB", "32 to 100 MB, by plan,")
        option.save()


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0023_limits")]
    operations = [migrations.RunPython(ship, migrations.RunPython.noop)]
