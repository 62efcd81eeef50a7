from django.db import migrations

OLD_BUILD = (
    "This build has known security holes (CVE-2025-14847) and its series is past its end of life. "
    "Use it only to migrate from."
)
VERSIONS = [
    ("6.0.12", "0006.0000.0012.9999", OLD_BUILD),
    ("6.0.16", "0006.0000.0016.9999", OLD_BUILD),
    ("7.0.34", "0007.0000.0034.9999", ""),
    ("8.0.23", "0008.0000.0023.9999", ""),
    ("8.3.7", "0008.0003.0007.9999", ""),
]
PLANS = [
    ("single", "Single", "One server. A version change is one brief restart.", "standalone", 1, 1024, 4),
    (
        "production",
        "Production",
        "Three members. Stays writable through version changes.",
        "replica_set",
        3,
        1024,
        4,
    ),
    ("large", "Large", "Three members with more memory and storage.", "replica_set", 3, 2560, 25),
]


def ship(apps, schema_editor):
    for version, sort_key, warning in VERSIONS:
        apps.get_model("provisioning", "Version").objects.create(
            version=version, sort_key=sort_key, warning=warning, is_default=version == "8.0.23"
        )
    for slug, name, description, topology, members, memory_mb, storage_gb in PLANS:
        apps.get_model("provisioning", "Plan").objects.create(
            slug=slug,
            name=name,
            description=description,
            topology=topology,
            members=[{}] * members,
            memory_mb=memory_mb,
            storage_gb=storage_gb,
        )


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0001_initial")]
    operations = [migrations.RunPython(ship)]
