from django.db import migrations

# The price, that of an extra GB, the CPU weight, and the disk's MB/s.
TERMS = {"single": (35, 10, 100, 250), "production": (100, 25, 100, 250), "large": (500, 20, 250, 500)}
EARLIER = "It was started by an earlier release, and moves into a capsule at its next start."


def ship(apps, schema_editor):
    plans, deployments, members = (
        apps.get_model("provisioning", name).objects for name in ("Plan", "Deployment", "Member")
    )
    for slug, (price, extra, weight, speed) in TERMS.items():
        size = {"cpu_weight": weight, "io_mb_per_second": speed}
        plans.filter(slug=slug).update(price=price, price_per_extra_gb=extra, **size)
        deployments.filter(databases__plan__slug=slug).update(**size)
    members.filter(deployment__managed=True).update(why_not_isolated=EARLIER)


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0007_plan_terms")]
    operations = [migrations.RunPython(ship, migrations.RunPython.noop)]
