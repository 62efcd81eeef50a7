"""Starting and stopping the member that a task is about. Call these on its host."""

from django.conf import settings
from django.utils import timezone

from provisioning.engine.outcomes import Next, Wait
from provisioning.membership.state import Reshaping
from provisioning.models import Member
from provisioning.runtime import members

MAX_STARTS = 3


def excuse(shaping: Reshaping, member: Member) -> None:
    """Alerts leave it alone while this is renewed, and upkeep leaves its starts to `keep_running`."""
    now, since = timezone.now(), member.planned_restart_at
    if not since or (now - since).total_seconds() > max(1, settings.RESTART_ALLOWANCE_SECONDS / 4):
        with shaping.run.fenced():
            Member.objects.filter(pk=member.pk).update(planned_restart_at=now)


def release(shaping: Reshaping, member: Member, detail: str) -> None:
    with shaping.run.fenced():
        Member.objects.filter(pk=member.pk).update(planned_restart_at=None, restarts=0)
        shaping.run.end(detail)


def keep_running(shaping: Reshaping, member: Member) -> Next | None:
    """Gives up, with the server's last words, once it has ended too often."""
    excuse(shaping, member)
    mongod = members.mongod_of(member)
    with mongod.lock():
        if mongod.process:
            return None
        if (starts := shaping.notes.get("starts", 0)) >= MAX_STARTS:
            words = mongod.last_words() or "it ended without a word"
            return shaping.give_up(f"{member} ended each of the {starts} times that it was started: {words}")
        with shaping.run.fenced():
            shaping.notes["starts"] = starts + 1
        members.start(member)
    return None


def kill(shaping: Reshaping, member: Member) -> Wait | None:
    """For a member whose data is to go. Call it under the lock."""
    shaping.run.lease.renew()
    return members.kill(member)
