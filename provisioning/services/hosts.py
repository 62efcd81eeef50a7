"""This machine as a host."""

import signal
import socket
from collections.abc import Callable

from django.conf import settings
from django.db import DatabaseError
from django.utils import timezone

from controlplane.preconditions import require_sql
from controlplane.processes import Process
from controlplane.refusals import Refusal
from provisioning.drivers.jobs import jobs_in
from provisioning.drivers.mongod import running_in
from provisioning.drivers.unix_users import prepare_user
from provisioning.models import Host, Member
from provisioning.rules.observation import MemberRole

STOP_SECONDS = 120


def prepare_host() -> None:
    home = settings.HOME
    prepare_user(settings.HOST_ID, home.root, home.programs, home.members)
    Host.objects.update_or_create(pk=settings.HOST_ID, defaults={"name": socket.gethostname()})


def stop_everything(say: Callable[[str], None]) -> None:
    """Members keep `should_run`, so the next `up` starts them again."""
    for job in jobs_in(settings.HOME.jobs):
        job.stop()
    running, known = running_in(settings.HOME), _mark_down()
    if unknown := running.keys() - known.keys():
        say(f"SQL (DATABASE_URL) is unreadable or lacks {len(unknown)} of the servers. They stop too.")
    # Primaries first: while their secondaries still run, those receive the last writes.
    primaries = {name for name in running if name in known and known[name].role == MemberRole.PRIMARY}
    for group in (primaries, running.keys() - primaries):
        _stop([(str(known.get(name, name)), running[name]) for name in sorted(group)], say)


def _mark_down() -> dict[str, Member]:
    """Returns this host's members as they were. Stopping them must not depend on SQL."""
    try:
        require_sql()
        here = Member.objects.filter(host=settings.HOST_ID)
        known = {str(member.pk): member for member in here.only("address", "role")}
        here.update(role=MemberRole.DOWN, seen_at=timezone.now(), restarts=0)
    except (Refusal, DatabaseError):
        return {}
    return known


def _stop(running: list[tuple[str, Process]], say: Callable[[str], None]) -> None:
    for member, process in running:
        say(f"Stopping {member}")
        process.send(signal.SIGTERM)
        process.send(signal.SIGCONT)
    for member, process in running:
        if not process.ends_within(STOP_SECONDS):
            say(f"{member} did not stop within {STOP_SECONDS} s; killing it. Its journal keeps the data.")
            process.send(signal.SIGKILL)
            process.ends_within(10)
