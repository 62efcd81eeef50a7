"""This machine as a host."""

import signal
import socket
from collections.abc import Callable

from django.conf import settings
from django.utils import timezone

from provisioning.drivers.jobs import jobs_in
from provisioning.drivers.unix_users import prepare_user
from provisioning.models import Host, Member
from provisioning.rules.observation import MemberRole
from provisioning.workflows import members

STOP_SECONDS = 120


def prepare_host() -> None:
    home = settings.HOME
    prepare_user(settings.HOST_ID, home.root, home.programs, home.members)
    Host.objects.update_or_create(pk=settings.HOST_ID, defaults={"name": socket.gethostname()})


def stop_everything(say: Callable[[str], None]) -> None:
    """Members keep `should_run`, so the next `up` starts them again."""
    for job in jobs_in(settings.HOME.jobs):
        job.stop()
    here = Member.objects.filter(host=settings.HOST_ID)
    # Primaries first: while their secondaries still run, those receive the last writes.
    primaries = [member for member in here if member.role == MemberRole.PRIMARY]
    for group in (primaries, [member for member in here if member not in primaries]):
        _stop(group, say)
    here.update(role=MemberRole.DOWN, seen_at=timezone.now(), restarts=0)


def _stop(group: list[Member], say: Callable[[str], None]) -> None:
    running = [(member, process) for member in group if (process := members.mongod_of(member).process)]
    for member, process in running:
        say(f"Stopping {member}")
        process.send(signal.SIGTERM)
        process.send(signal.SIGCONT)
    for member, process in running:
        if not process.ends_within(STOP_SECONDS):
            say(f"{member} did not stop within {STOP_SECONDS} s; killing it. Its journal keeps the data.")
            process.send(signal.SIGKILL)
            process.ends_within(10)
