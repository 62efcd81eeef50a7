"""Waits for the application's open work on a member, before a stop or a stepdown."""

import time

from django.conf import settings

from controlplane.times.durations import duration
from provisioning.domain import open_work
from provisioning.domain.observation import MemberRole, Observation
from provisioning.domain.open_work import Work
from provisioning.domain.tls import TlsMode
from provisioning.drivers import activity, change_streams, monitors
from provisioning.engine.outcomes import Ask, Done, Next, Wait
from provisioning.models import DatabaseUser, Deployment, Member, OperationKind, OperationState
from provisioning.rolling.state import Move, Roll
from provisioning.runtime import members

GO_AHEAD = "Go ahead anyway"
# Most work is over by then, and steering makes each look take a heartbeat.
STEER_AFTER_SECONDS = 1


def find(deployment: Deployment, address: str, cursors: bool) -> list[Work]:
    users = DatabaseUser.objects.filter(database__deployment=deployment)
    names = [
        *users.filter(login_name="").values_list("username", "database__namespace"),
        *users.exclude(login_name="").values_list("login_name", "auth_source"),
    ]
    return activity.open_work(members.endpoint(deployment, address), cursors, names)


def await_grace(work: list[Work], address: str, move: Move, used: dict[str, float]) -> Wait | None:
    """Waits a little for a moment with no work. `used` outlasts the move, so a repeat gets no new grace."""
    if not work:
        if move.draining_since:
            move.note = f"Waited {time.time() - move.draining_since:.1f} s for the application's open work."
        used.pop(address, None)
        return None
    move.draining_since = move.draining_since or time.time() - used.get(address, 0)
    used[address] = waited = time.time() - move.draining_since
    if waited < settings.DRAIN_SECONDS:
        return Wait(_reason(work, address))
    move.note = f"Went ahead after {duration(waited)} with {open_work.count(work)} still open."
    return None


def await_work(roll: Roll, address: str, move: Move, cursors: bool) -> Wait | Ask | Next | Done | None:
    """Waits for the grace, and then for what must finish, until a person says to go ahead or time is up."""
    used, may_interrupt = roll.state.drained_seconds, roll.run.is_approved or roll.state.is_emergency
    work = find(roll.deployment, address, cursors)
    if wait := await_grace(work, address, move, used):
        return wait
    if work and not (may_interrupt or _unfinished(work)):
        # What has only just begun may be the next of a job's long writes.
        time.sleep(open_work.BRIEF_SECONDS)
        work = find(roll.deployment, address, cursors)
    if may_interrupt or not (unfinished := _unfinished(work)):
        used.pop(address, None)
        return None
    if roll.state.repairing and roll.operation.kind == OperationKind.CHANGE_VERSION:
        # Undoing this change would return to a version that crashes.
        return Ask(_reason(unfinished, address), GO_AHEAD, 0.5)
    if (left := settings.DRAIN_LIMIT_SECONDS - used[address]) > 0:
        ending = "the rollback stops" if roll.is_rolling_back else "the change is rolled back"
        reason = f"{_reason(unfinished, address)}. If that lasts another {duration(left)}, {ending}"
        return Ask(reason, GO_AHEAD, 0.5)
    waited = duration(used.pop(address))
    return roll.roll_back(OperationState.ROLLED_BACK, f"After {waited}, {_reason(unfinished, address)}")


def _unfinished(work: list[Work]) -> list[Work]:
    return [item for item in work if item.must_finish(settings.DRAIN_SECONDS)]


def _reason(work: list[Work], address: str) -> str:
    return f"the application has {open_work.count(work)} open on {address} ({open_work.whose(work)})"


def keep_new_work_away(member: Member, seen: Observation, move: Move) -> None:
    """Steers drivers to the other secondaries or routers, so that the work ends. Call it on its host."""
    view = seen[member.address]
    if not move.draining_since or time.time() - move.draining_since < STEER_AFTER_SECONDS:
        return
    others = (m for m in seen.others(view) if m.conf.serves_clients and not m.why_not_serving)
    can_be_spared = view.role in (MemberRole.SECONDARY, MemberRole.ROUTER) and any(others)
    if can_be_spared and (process := members.mongod_of(member).process):
        endpoint = members.endpoint(member.deployment, member.address)
        monitors.steer_away(endpoint, process, member.wanted_tls != TlsMode.OFF)


def move_streams(member: Member, seen: Observation) -> bool:
    """Whether there were change streams, which takes a moment. Call it on the member's host."""
    # A shard's streams are read by its routers.
    if member.part or seen[member.address].role != MemberRole.SECONDARY:
        return False
    process = members.mongod_of(member).process
    endpoint = members.endpoint(member.deployment, member.address)
    return process is not None and change_streams.move_away(endpoint, process)


def let_work_back(member: Member, move: Move) -> None:
    """Ends a drain that leads to no stop. A worker may have been killed while it steered."""
    if move.draining_since and (process := members.mongod_of(member).process):
        monitors.steer_back(process)


def deadline(run: object) -> float:
    return settings.MEMBER_DEADLINE_SECONDS + settings.DRAIN_SECONDS
