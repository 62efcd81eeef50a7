"""Makes voters sync from the primary before another member stops.

A voter that loses its sync source takes a second to find another, and majority writes wait for it.
"""

import time

from provisioning.domain.observation import MemberRole, Observation
from provisioning.drivers import replication
from provisioning.engine.outcomes import Wait
from provisioning.models import Deployment
from provisioning.runtime import members

REROUTE_SECONDS = 3
ASK_AGAIN_SECONDS = 0.5


def sync_from_primary(
    deployment: Deployment, seen: Observation, address: str, asked_at: dict[str, float]
) -> Wait | None:
    """Asks voters other than `address` to sync from the primary, and returns None once they do.

    Keep `asked_at` from one call to the next.
    """
    if not seen.primary or seen.primary.address == address or seen[address].why_not_serving:
        return None
    voters = [m for m in seen.others(seen[address]) if m.role == MemberRole.SECONDARY and m.conf.votes]
    chained = [member for member in voters if member.sync_source != seen.primary.address]
    for member in chained:
        # A member can try the primary, find it not ahead at that instant, and go back to another source.
        if time.time() - asked_at.get(member.address, 0) > ASK_AGAIN_SECONDS:
            replication.sync_from(members.endpoint(deployment, member.address), seen.primary.address)
            asked_at[member.address] = time.time()
    return (
        Wait(f"{chained[0].address} is switching its sync source to the primary", 0.02) if chained else None
    )
