from django.db import migrations

EVERY_SERIES = ["6.0", "7.0", "8.0", "8.3"]
OPTIONS = [
    {
        "name": "security.javascriptEnabled",
        "title": "Server-side JavaScript",
        "description": "When it is off, $where, $function, $accumulator and mapReduce fail.",
        "kind": "boolean",
        "default": "on",
        "is_live": False,
    },
    {
        "name": "setParameter.notablescan",
        "title": "No table scans",
        "description": "When it is on, a query with a filter that no index serves fails, also in the console. "
        "It finds missing indexes in testing, and can break an application in production.",
        "kind": "boolean",
        "default": "off",
    },
    {
        "name": "operationProfiling.slowOpThresholdMs",
        "title": "Slow threshold (ms)",
        "description": "Operations that take longer are logged. While the profiler is on, its own threshold holds.",
        "kind": "integer",
        "minimum": 10,
        "maximum": 60_000,
        "default": "100",
    },
    {
        "name": "setParameter.allowDiskUseByDefault",
        "title": "Large sorts use the disk",
        "description": "When it is off, a sort or group that needs over 100 MB fails unless it asks for allowDiskUse.",
        "kind": "boolean",
        "default": "on",
    },
    {
        "name": "setParameter.cursorTimeoutMillis",
        "title": "Idle cursor timeout (ms)",
        "description": "A cursor outside a session is closed when it has not been read for this long.",
        "kind": "integer",
        "minimum": 60_000,
        "maximum": 3_600_000,
        "default": "600,000",
    },
    {
        "name": "setParameter.transactionLifetimeLimitSeconds",
        "title": "Transaction lifetime (s)",
        "description": "A transaction that is open for longer is aborted.",
        "kind": "integer",
        "minimum": 5,
        "maximum": 300,
        "default": "60",
    },
    {
        "name": "setParameter.maxTransactionLockRequestTimeoutMillis",
        "title": "Transaction lock wait (ms)",
        "description": "A transaction that waits longer for a lock is aborted.",
        "kind": "integer",
        "minimum": 0,
        "maximum": 5000,
        "default": "5",
    },
    {
        "name": "setParameter.planCacheSize",
        "title": "Plan cache size",
        "description": "The share of memory for plans of the slot-based query engine.",
        "kind": "word",
        "words": ["1%", "2%", "5%", "10%"],
        "default": "5%",
        "versions": ["7.0", "8.0", "8.3"],
    },
]


def ship(apps, schema_editor):
    for option in OPTIONS:
        fields = {"is_live": True, "versions": EVERY_SERIES} | option
        apps.get_model("provisioning", "AllowedOption").objects.create(**fields)


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0012_users_and_allowed_options")]
    operations = [migrations.RunPython(ship)]
