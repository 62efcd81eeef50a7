from django.db import migrations


def ship(apps, schema_editor):
    """Only new shared deployments follow their plan's topology. An operator converts the others."""
    shared = apps.get_model("provisioning", "Plan").objects.filter(sandboxes__gt=0, topology="standalone")
    shared.update(topology="replica_set", members=[{}, {}, {}])


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0029_several_databases_and_dns")]
    operations = [migrations.RunPython(ship)]
