"""A bounded grace for the application's open work, and none if there is no such work."""

import time

from django.conf import settings

from provisioning.drivers import activity
from provisioning.engine.outcomes import Wait
from provisioning.rolling.state import Roll
from provisioning.runtime import members


def drain(roll: Roll, address: str, cursors: bool) -> Wait | None:
    move = roll.memory["move"]
    # Outside the move, so that one which is put off does not begin its grace again.
    granted = roll.memory.setdefault("drained_seconds", {})
    work = activity.open_work(members.endpoint(roll.deployment, address), cursors)
    if work:
        since = move.setdefault("draining_since", time.time() - granted.get(address, 0))
        granted[address] = time.time() - since
        if granted[address] < settings.DRAIN_SECONDS:
            return Wait(f"the application has {work} open on {address}")
        move["note"] = f"Went ahead after {settings.DRAIN_SECONDS:g} s with {work} still open."
    elif "draining_since" in move:
        move["note"] = f"Waited {time.time() - move['draining_since']:.1f} s for the application's open work."
    granted.pop(address, None)
    return None
