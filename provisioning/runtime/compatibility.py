"""The checks of the applications' drivers and of the features in use, as far as this host's members show."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from pymongo.errors import PyMongoError

from provisioning.domain import cluster, driver_support, feature_changes
from provisioning.domain.checks import Check, Result
from provisioning.domain.feature_changes import Usage
from provisioning.domain.findings import ACCEPTABLE, judged
from provisioning.domain.observation import Observation
from provisioning.domain.text import listed
from provisioning.domain.versions import Series
from provisioning.drivers import feature_use, handshakes
from provisioning.drivers.connections import Endpoint
from provisioning.engine.errors import cause_of
from provisioning.models import Deployment
from provisioning.runtime import hosts, members


def prepare(
    deployment: Deployment, version: str, seen: Callable[[], Observation]
) -> Callable[[], list[Check]]:
    """Returns a function that runs both checks. It uses no SQL, so another thread can call it."""
    running, target = Series.of(deployment.version), Series.of(version)
    if target <= running:
        detail = (
            f"The database stays on {running}."
            if target == running
            else f"The database goes back to {target}."
        )
        return lambda: [Check(name, Result.PASSED, f"Not needed. {detail}") for name in ACCEPTABLE]
    now = seen()
    # A member that does not answer fails the health check, and drivers connect to every member.
    answering = {view.address for view in now.members if view.answers and not view.conf.arbiter}
    own = [m for m in deployment.members.filter(host=settings.HOST_ID) if m.address in answering]
    endpoints = {member: members.endpoint(deployment, member.address) for member in own}
    logs = {endpoints[m]: members.mongod_of(m).log for m in own if m.part in ("", cluster.ROUTERS)}
    primaries = {
        name: members.endpoint(deployment, part.primary.address) if part.primary else None
        for name, part in now.sets.items()
        if hosts.hosts_of(deployment)[0].pk == settings.HOST_ID
    }
    return _Scan(running, target, deployment.is_shared, list(endpoints.values()), logs, primaries).run


@dataclass(frozen=True)
class _Scan:
    running: Series
    target: Series
    is_shared: bool
    members: list[Endpoint]
    # Of the members that applications connect to.
    logs: dict[Endpoint, Path]
    # By part. Only the deployment's first host reads their definitions.
    primaries: dict[str, Endpoint | None]

    def run(self) -> list[Check]:
        return [_unless_unanswered("drivers", self._drivers), _unless_unanswered("features", self._features)]

    def _drivers(self) -> Check:
        seen = [found for member, log in self.logs.items() for found in handshakes.sightings(member, log)]
        found = driver_support.findings(seen, self.running, self.target, self.is_shared)
        detail = f"No application that connected in the last hour has a driver too old for {self.target}."
        return judged("drivers", found) or Check("drivers", Result.PASSED, detail)

    def _features(self) -> Check:
        definitions = []
        for part, primary in self.primaries.items():
            if not primary:
                return Check(
                    "features", Result.DEFERRED, "This check needs a primary, and there is none now."
                )
            read = feature_use.sharded_time_series if part == cluster.CONFIG else feature_use.definitions
            definitions += read(primary)
        usage = Usage(
            frozenset(name for member in self.members for name in feature_use.counted(member)),
            frozenset(name for member in self.members for name in feature_use.options(member)),
            definitions,
        )
        detail = "The servers' counters, definitions and options show no removed feature in use."
        if unseen := feature_changes.unseen(self.running, self.target):
            detail += f" Only a rehearsal shows whether results change: {listed(unseen)}."
        found = feature_changes.findings(usage, self.running, self.target)
        return judged("features", found) or Check("features", Result.PASSED, detail)


def _unless_unanswered(name: str, check: Callable[[], Check]) -> Check:
    try:
        return check()
    except PyMongoError as error:
        return Check(name, Result.DEFERRED, f"The {name} in use could not be read: {cause_of(error)}.")
