"""Waits until drivers have found a restarted member. Relying on it sooner costs their writes 0.5 s."""

import time

from django.conf import settings

from provisioning.domain.discovery import still_looking
from provisioning.domain.observation import MemberView
from provisioning.domain.text import some
from provisioning.drivers import monitors
from provisioning.engine.outcomes import Wait
from provisioning.rolling.state import Roll
from provisioning.runtime import members


def await_drivers(roll: Roll, leaving: str, restarted: MemberView) -> Wait | None:
    """Waits for the clients of the member `leaving`, but no longer than a driver with its defaults needs."""
    back_for = min(restarted.uptime, time.time() - roll.state.back_at.get(restarted.address, 0))
    if back_for >= settings.DRIVER_DISCOVERY_SECONDS:
        return None
    known, found = (
        monitors.applications(members.endpoint(roll.deployment, address))
        for address in (leaving, restarted.address)
    )
    if looking := still_looking(known, found):
        names = some([str(application) for application in looking], 3)
        return Wait(f"drivers are reconnecting to {restarted.address}: {names}", 0.1)
    return None
