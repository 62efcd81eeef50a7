"""Which drivers are too old for a series, from MongoDB's client library compatibility tables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from provisioning.domain.findings import Finding
from provisioning.domain.versions import Series

Release = tuple[int, int]

# From 8.1 on, `buildInfo` needs a login, and some drivers send it first on every connection.
LOGIN_BEFORE_BUILD_INFO = Series(8, 1)
# They have the Go driver built in, so nobody can upgrade it, and their own version is not in the handshake.
DATABASE_TOOLS = (
    *("mongodump", "mongorestore", "mongoexport", "mongoimport"),
    *("mongofiles", "mongostat", "mongotop"),
)


@dataclass(frozen=True)
class Driver:
    title: str
    # By the server's major version: the first release that supports all of it.
    supports: Mapping[int, Release]
    # The first release that logs in before it sends `buildInfo`.
    logs_in_first: Release = (0, 0)


# By the name in the handshake.
DRIVERS = {
    "pymongo": Driver("PyMongo", {6: (4, 2), 7: (4, 4), 8: (4, 9), 9: (4, 18)}),
    "nodejs": Driver("The Node.js driver", {6: (4, 8), 7: (5, 7), 8: (6, 9)}),
    "mongo-java-driver": Driver("The Java driver", {6: (4, 7), 7: (4, 10), 8: (5, 2)}, (4, 0)),
    "mongo-csharp-driver": Driver("The .NET driver", {6: (2, 16), 7: (2, 20), 8: (2, 29)}, (2, 15)),
    "mongo-go-driver": Driver("The Go driver", {6: (1, 11), 7: (1, 12), 8: (2, 1)}),
    "mongo-ruby-driver": Driver("The Ruby driver", {6: (2, 18), 7: (2, 19), 8: (2, 21)}),
    "mongo-rust-driver": Driver("The Rust driver", {6: (2, 6), 7: (2, 6), 8: (3, 1)}),
    "mongoc": Driver("The C driver", {6: (1, 22), 7: (1, 24), 8: (1, 28)}),
    "ext-mongodb:php": Driver("The PHP extension", {6: (1, 15), 7: (1, 16), 8: (1, 20)}),
}


@dataclass(frozen=True)
class Handshake:
    """What a client says of itself when it connects."""

    address: str
    application: str
    driver: str
    version: str


@dataclass(frozen=True)
class Sighting:
    client: Handshake
    is_connected: bool
    # Unix time at which it last connected or disconnected; 0 if that is not known.
    seen_at: float = 0
    # The databases that it logged in to, as far as that is known.
    namespaces: frozenset[str] = frozenset()


def findings(
    sightings: Sequence[Sighting], running: Series, target: Series, is_shared: bool
) -> list[Finding]:
    found = []
    for client, alike in _applications(sightings, is_shared).items():
        if verdict := _verdict(client, running, target):
            # Anyone who reaches the port can name a driver, and leave without a login.
            is_real = any(seen.is_connected or seen.namespaces for seen in alike)
            found.append(Finding(verdict[0], verdict[1] and is_real, (_label(client, alike, is_shared),)))
    return found


def _applications(sightings: Iterable[Sighting], is_shared: bool) -> dict[Handshake, list[Sighting]]:
    """Groups the members' sightings, without the clients that have come back with another release."""
    by_client: dict[Handshake, list[Sighting]] = {}
    for sighting in sightings:
        if sighting.client.application not in DATABASE_TOOLS:
            by_client.setdefault(sighting.client, []).append(sighting)

    def identity(client: Handshake) -> tuple[str, str, frozenset[str]]:
        # Logins tell sandboxes apart. Elsewhere they mislead: an idle or a long-lived client shows none.
        owner = _namespaces(by_client[client]) if is_shared else frozenset()
        # A new deployment of an application often has another address, so its name counts where it has one.
        return client.application or client.address, _library(client)[0], owner

    def recency(client: Handshake) -> float:
        return max(float("inf") if seen.is_connected else seen.seen_at for seen in by_client[client])

    latest = {identity(client): client for client in sorted(by_client, key=recency)}
    return {
        client: alike
        for client, alike in by_client.items()
        if (last := latest[identity(client)]).version == client.version or recency(last) == recency(client)
    }


def _namespaces(sightings: Iterable[Sighting]) -> frozenset[str]:
    return frozenset(name for sighting in sightings for name in sighting.namespaces)


def _library(client: Handshake) -> tuple[str, str]:
    """Returns the name and version that the tables go by. A wrapper such as Mongoose appends its own."""
    names, versions = (
        [part.strip() for part in re.split(r"[|/]", text)] for text in (client.driver.lower(), client.version)
    )
    place = 1 if names[1:2] == ["ext-mongodb:php"] and len(versions) > 1 else 0
    return names[place], versions[place].removeprefix("v")


def _verdict(client: Handshake, running: Series, target: Series) -> tuple[str, bool] | None:
    """Returns what is wrong with a client's driver and whether the change breaks it, or None."""
    name, version = _library(client)
    number = re.match(r"(\d{1,4})\.(\d{1,4})", version, re.ASCII)
    if not (number and (driver := DRIVERS.get(name))):
        unknown = f"{client.driver} {client.version}".strip()
        return (
            f"The driver {unknown} is not in MongoDB's compatibility tables. Try it on {target} first.",
            False,
        )
    release = (int(number[1]), int(number[2]))
    # A minor series has its major one's table. One without a table needs at least what the last one did.
    major = max((known for known in driver.supports if known <= target.major), default=None)
    if major is None or release >= driver.supports[major]:
        return None
    advice = "Upgrade it to {}.{} or later.".format(*driver.supports[major])
    if release < driver.logs_in_first and target >= LOGIN_BEFORE_BUILD_INFO:
        cause = f"cannot connect to {target}, which refuses the buildInfo that it sends before it logs in"
        return f"{driver.title} {version} {cause}. {advice}", running < LOGIN_BEFORE_BUILD_INFO
    cause = f"is older than {target}: it should connect, but is not tested with it or lacks its new features"
    return f"{driver.title} {version} {cause}. {advice}", False


def _label(client: Handshake, sightings: Sequence[Sighting], is_shared: bool) -> str:
    notes = [f"database {name}" for name in sorted(_namespaces(sightings))] if is_shared else []
    if not any(sighting.is_connected for sighting in sightings):
        notes.append("connected in the last hour")
    name = f"{client.application or 'an application'} at {client.address}"
    return f"{name} ({', '.join(notes)})" if notes else name
