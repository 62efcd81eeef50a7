"""Starts the recoveries a few at a time, follows them, and says what came back. `up` has to run."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from uuid import UUID

from django.conf import settings

from controlplane.instance_lock import control_plane
from controlplane.refusals import Refusal
from provisioning.domain.text import counted, listed, some
from provisioning.models import Database, DeploymentState, Member, Operation, OperationState
from provisioning.recovery import services

# Each is a restore, which keeps a core and a disk busy.
PER_HOST = 2
POLL_SECONDS = 1
MOST_NAMED = 10


@dataclass
class Progress:
    say: Callable[[str], None]
    # By operation, the host of its first member.
    running: dict[UUID, str] = field(default_factory=dict)
    seen: set[UUID] = field(default_factory=set)
    recovered: int = 0
    missing: list[str] = field(default_factory=list)

    def follow(self) -> bool:
        """Returns once nothing more can be done, and says whether every database is back."""
        for host in services.awaited_hosts():
            self.say(f"Waiting for the agent of {host} ({host.address}).")
        progressed_at = time.monotonic()
        while True:
            require_up()
            before = len(self.running)
            self._collect()
            # Before the databases are looked at, so that none of a host that reports now is missed.
            is_awaited = services.awaited_hosts().exists()
            if is_awaited or len(self.running) < before or not before:
                self._start_next()
            if self.running:
                progressed_at = time.monotonic()
            elif not is_awaited or time.monotonic() - progressed_at > settings.HOST_SILENT_SECONDS:
                return self._conclude()
            time.sleep(POLL_SECONDS)

    def _collect(self) -> None:
        for operation in Operation.objects.filter(pk__in=self.running).select_related("database"):
            if not operation.is_finished:
                continue
            del self.running[operation.pk]
            if operation.state == OperationState.SUCCEEDED:
                self.recovered += 1
                self.say(f"{_named(operation.database)}: {operation.reason}")
            else:
                self._miss(operation.database, operation.reason)

    def _miss(self, database: Database, reason: str) -> None:
        self.missing.append(database.name)
        self.say(f"{_named(database)}: NOT RECOVERED. {reason}")

    def _start_next(self) -> None:
        undecided = Member.objects.filter(host__in=services.awaited_hosts()).values("deployment")
        waiting = services.damaged().exclude(deployment__in=undecided)
        first_hosts = dict(
            Member.objects.filter(deployment__in=waiting.values("deployment"))
            .order_by("-number")
            .values_list("deployment", "host")
        )
        busy = Counter(self.running.values())
        for database in waiting:
            host = first_hosts.get(database.deployment_id, "")
            if database.pk in self.seen or busy[host] >= PER_HOST:
                continue
            self.seen.add(database.pk)
            if not services.can_serve(database):
                self.running[services.recover(database).pk] = host
                busy[host] += 1
            elif lost := [member.address for member in services.lost_members(database)]:
                advice = f"Resync or replace {listed(lost)}."
                self.say(f"{_named(database)}: It has a majority, and is left alone. {advice}")

    def _conclude(self) -> bool:
        unready = Database.objects.live().exclude(pk__in=Database.objects.ready().values("pk"))
        for database in unready.select_related("deployment"):
            if database.state in (DeploymentState.FAILED, DeploymentState.DELETING):
                what = (
                    "was being deleted"
                    if database.state == DeploymentState.DELETING
                    else "was never finished"
                )
                self.say(f"{_named(database)}: It {what}, and is left alone. Delete it.")
            elif database.is_paused and services.lost_members(database):
                advice = "Resume it, and then run `changeover recover`."
                self.say(f"{_named(database)}: It is paused, and has lost a member's files. {advice}")
                self.missing.append(database.name)
        for host in services.awaited_hosts():
            names = list(
                Database.objects.ready()
                .filter(deployment__members__host=host)
                .values_list("name", flat=True)
                .distinct()
            )
            self.missing += [name for name in names if name not in self.missing]
            self.say(
                f"The host {host} has sent no heartbeat, and holds {some(sorted(names), MOST_NAMED)}. "
                f"Start its agent, with --replace-host on a new machine, or add --write-off {host.address}."
            )
        done = f"Recovered {counted(self.recovered, 'deployment')}."
        if self.missing:
            self.say(
                f"{done} Not recovered: {some(self.missing, MOST_NAMED)}. `changeover recover` tries again."
            )
        else:
            self.say(f"{done} Nothing else needs recovering.")
        return not self.missing


def require_up() -> None:
    if not control_plane(settings.HOME):
        raise Refusal("not_up", "The control plane has stopped. `changeover recover` continues from here.")


def _named(database: Database) -> str:
    held = database.deployment.databases.sandboxes().count() if database.holds_sandboxes else None
    return f"{database} ({database.team if held is None else counted(held, 'sandbox', 'sandboxes')})"
