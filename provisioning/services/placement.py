"""Hosts for a new deployment."""

from collections.abc import Sequence

from controlplane.refusals import Conflict
from provisioning.models import Host
from provisioning.rules.layout import Seat
from provisioning.workflows import placing


def hosts_for(memory_mb: int, seats: Sequence[Seat]) -> list[Host]:
    """One for each seat. Call it in the transaction that stores the members: others wait for its end."""
    placing.lock()
    if not Host.objects.exists():
        raise Conflict("no_host", "No host has joined yet. Run `changeover up`.")
    return placing.choose(placing.open_hosts(), memory_mb, seats)
