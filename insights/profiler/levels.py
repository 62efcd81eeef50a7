"""Makes each member profile as SQL says, with the control plane's rights.

`slowms` is one setting for the whole process, which sandboxes share. A filter belongs to one database.
"""

import hashlib
import re
from contextlib import suppress

from django.utils import timezone
from pymongo.errors import OperationFailure, PyMongoError

from insights.indexes.counters import data_members, namespaces_on
from insights.profiler.models import COMPARE_FOR, Profiler, SlowShape
from insights.rehearsal.models import ProfilerLoan
from provisioning.drivers.connections import APP_NAME, Client, Document, connected
from provisioning.runtime import members

# MongoDB's own size is 1 MB, about a thousand entries. A sandbox's counts towards its quota.
ROOM_BYTES, SANDBOX_ROOM_BYTES = 16 * 2**20, 4 * 2**20
_MARK = "changeover-profiler-"


def switch_members(profiler: Profiler) -> list[str]:
    """Set each member's profiling level, and return the addresses that could not be reached."""
    database, unreached = profiler.database, []
    wanted = _filter(profiler) if profiler.enabled else None
    room = SANDBOX_ROOM_BYTES if database.is_sandbox else ROOM_BYTES
    # A rehearsal that is recording reads calls this again when it returns the profilers.
    lent = set(ProfilerLoan.objects.filter(database=database, is_due=False).values_list("address", flat=True))
    for member in data_members(database):
        try:
            with connected(members.endpoint(database.deployment, member.address)) as client:
                for name in namespaces_on(client, database)[1 if member.address in lent else 0 :]:
                    _switch(client, name, wanted, room)
        except PyMongoError:
            unreached.append(member.address)
    return unreached


def _filter(profiler: Profiler) -> Document:
    """Build the profiler's filter: slow operations and, for a while, the now fast ones on a new index."""
    database = profiler.database
    improved = SlowShape.objects.filter(database=database, improved_at__gt=timezone.now() - COMPARE_FOR)
    watched = {
        (f"{row.namespace or database.namespace}.{row.slow.shape.collection}", row.comparison["pattern"])
        for row in improved
        if row.is_comparing
    }
    on_new_index = [
        {"ns": ns, "planSummary": {"$regex": re.escape(pattern)}} for ns, pattern in sorted(watched)
    ]
    return {"$or": [{"millis": {"$gte": profiler.slow_ms}}, *on_new_index]}


def _switch(client: Client, namespace: str, wanted: Document | None, room: int) -> None:
    db = client[namespace]
    present = db.command("profile", -1)
    if wanted is None:
        if _MARK in str(present.get("filter")):
            # Left in place, the filter would go on deciding what the log calls slow.
            db.command("profile", 0, filter="unset")
        return
    # The server rewords a filter, so ours carries a name to be known by.
    name = _MARK + hashlib.sha256(ascii(wanted).encode()).hexdigest()[:12]
    if present["was"] != 1 or name not in str(present.get("filter")):
        db.command("profile", 1, filter=wanted | {"appName": {"$nin": [APP_NAME, name]}})
    # Only a primary takes this, so a member gets its room when it is first elected.
    is_small = db["system.profile"].options().get("size", room) < room
    if is_small and client.admin.command("hello")["isWritablePrimary"]:
        with suppress(OperationFailure):
            db.command("collMod", "system.profile", cappedSize=room, writeConcern={"w": 1})
