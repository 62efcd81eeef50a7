from django.db import migrations

SANDBOX = {
    "name": "Sandbox",
    "description": "For trying things out. It shares a server, and has no server-side JavaScript.",
    "topology": "standalone",
    "members": [{}],
    "memory_mb": 2048,
    "storage_gb": 0.5,
    "sandboxes": 200,
}


def ship(apps, schema_editor):
    apps.get_model("provisioning", "Plan").objects.get_or_create(slug="sandbox", defaults=SANDBOX)


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0010_sandbox_state")]
    operations = [migrations.RunPython(ship)]
