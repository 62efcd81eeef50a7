"""Start a new member, and wait while a member without a vote syncs."""

import time

from django.conf import settings

from provisioning.domain.checks import Result
from provisioning.domain.observation import MemberRole, MemberView
from provisioning.domain.text import duration
from provisioning.drivers import connections
from provisioning.engine.outcomes import Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership import place, processes
from provisioning.membership.rules.reconfig import why_behind
from provisioning.membership.state import Reshaping, give_up
from provisioning.models import Host, Member
from provisioning.runtime import host_checks, members

LONGEST_SYNC_SECONDS = 24 * 3600
# A sync that has lasted this long is looked at seldom, and holds no thread in between.
BRISK_SECONDS = 30


@step(give_up)
def shape_launch(run: Run) -> Outcome:
    shaping, host = Reshaping(run), Host.objects.get(pk=settings.HOST_ID)
    run.begin("start", f"Start a new member on MongoDB {shaping.deployment.version}")
    member = shaping.member
    if shaping.notes.get("starts"):
        _move_if_ended(shaping, member, host)
    if failure := processes.keep_running(shaping, member):
        return failure
    if not (connections.listens(member.address) and shaping.roll.observe()[member.address].answers):
        return Wait(f"{member} is starting", 0.1)
    run.end(f"It is member {member.number}, at {member}.")
    return shaping.proceed()


def _move_if_ended(shaping: Reshaping, member: Member, host: Host) -> None:
    """Another program may have taken its port first. The set does not know the address yet."""
    mongod = members.mongod_of(member)
    with mongod.lock():
        if not mongod.process:
            member.address = place.free_address(shaping.deployment, host)
            with shaping.run.fenced():
                member.save(update_fields=["address"])


def _extend(run: Run, reason: str) -> Outcome:
    """A sync takes as long as the data needs, so its deadline is renewed while the member is at work."""
    shaping, now = Reshaping(run), time.time()
    is_at_work = now - shaping.notes.get("at_work_at", 0) < settings.MEMBER_DEADLINE_SECONDS / 2
    if is_at_work and now - shaping.notes["began_at"] < LONGEST_SYNC_SECONDS:
        return shaping.roll.go("shape_sync", shaping.member.address)
    return give_up(run, reason)


@step(_extend)
def shape_sync(run: Run) -> Outcome:
    shaping = Reshaping(run)
    member, began_at = shaping.member, shaping.notes.setdefault("began_at", time.time())
    title = f"Wait until the set has found {member}" if member.seat.arbiter else f"Let {member} sync"
    run.begin("sync", title, member.address)
    if run.operation.cancel_requested:
        return shaping.give_up("It was cancelled")
    if host_checks.disk().result == Result.FAILED and not member.seat.arbiter:
        return shaping.give_up("The sync was stopped before it filled the disk. Ask an operator to make room")
    if failure := processes.keep_running(shaping, member):
        return failure
    seen = shaping.roll.observe()
    view = seen[member.address]
    if view.is_too_stale:
        return shaping.give_up(
            f"{member} fell off the oplog before it had caught up. Enlarge the oplog first"
        )
    if seen.primary and not why_behind(view):
        processes.release(shaping, member, f"Verified: {view.role} on {view.version}.")
        return shaping.proceed()
    if view.sync_source or view.copied is not None:
        shaping.notes["at_work_at"] = time.time()
    return Wait(_progress(view), 0.2 if time.time() - began_at < BRISK_SECONDS else 2)


def _progress(view: MemberView) -> str:
    if view.role == MemberRole.STARTING and view.copied is not None:
        return f"{view.address} has copied {view.copied:.0%} of the data"
    if not view.why_not_serving and why_behind(view):
        return f"{view.address} is {duration(view.lag)} behind"
    return view.why_not_serving or "there is no primary"
