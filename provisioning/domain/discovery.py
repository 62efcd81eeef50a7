"""Whether the drivers that use one member have found another, which has just restarted."""

from collections.abc import Mapping
from dataclasses import dataclass

from controlplane.text import one_line

# How often our connection strings ask drivers to look at each member. Their default is 10 s.
HEARTBEAT_SECONDS = 2
URI_OPTION = {"heartbeatFrequencyMS": str(HEARTBEAT_SECONDS * 1000)}


@dataclass(frozen=True, order=True)
class Application:
    ip: str
    name: str
    driver: str

    def __str__(self) -> str:
        return f"{one_line(self.name or self.driver)} on {self.ip}"


@dataclass(frozen=True)
class Connections:
    total: int = 0
    # Those that await a `hello`. Each client of a present-day driver keeps exactly one on each member.
    monitors: int = 0


def still_looking(
    on_known: Mapping[Application, Connections], on_restarted: Mapping[Application, Connections]
) -> list[Application]:
    """Lists the applications that have a client on the one member and not yet on the other.

    A driver that polls has no connection that stands for a client, so all its connections must be matched.
    """

    def has_found(here: Connections, there: Connections) -> bool:
        return there.monitors >= here.monitors if here.monitors else there.total >= here.total

    return sorted(
        application
        for application, connections in on_known.items()
        if not has_found(connections, on_restarted.get(application, Connections()))
    )
