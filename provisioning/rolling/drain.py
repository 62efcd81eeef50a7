"""Waits a limited time for the application's open work on a member to finish."""

import time

from django.conf import settings

from provisioning.drivers import activity
from provisioning.engine.outcomes import Wait
from provisioning.models import Deployment
from provisioning.rolling.state import Move
from provisioning.runtime import members


def drain(
    deployment: Deployment, address: str, move: Move, used: dict[str, float], cursors: bool
) -> Wait | None:
    """Waits for open work on a member. `used` keeps the seconds waited, so a postponed move gets no more."""
    if work := activity.open_work(members.endpoint(deployment, address), cursors):
        move.draining_since = move.draining_since or time.time() - used.get(address, 0)
        used[address] = time.time() - move.draining_since
        if used[address] < settings.DRAIN_SECONDS:
            return Wait(f"the application has {work} open on {address}")
        move.note = f"Went ahead after {settings.DRAIN_SECONDS:g} s with {work} still open."
    elif move.draining_since:
        move.note = f"Waited {time.time() - move.draining_since:.1f} s for the application's open work."
    used.pop(address, None)
    return None


def deadline(run: object) -> float:
    return settings.MEMBER_DEADLINE_SECONDS + settings.DRAIN_SECONDS
