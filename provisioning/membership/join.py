"""Starts a new member, and waits while a member without a vote syncs."""

import time
from functools import partial

from django.conf import settings

from controlplane.times.durations import duration
from provisioning.domain.checks import Result
from provisioning.domain.observation import MemberRole, MemberView
from provisioning.drivers import connections
from provisioning.engine.outcomes import Done, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership import place
from provisioning.membership.rules.reconfig import why_behind
from provisioning.membership.state import (
    Change,
    MemberTask,
    give_up,
    its_host,
)
from provisioning.models import Host
from provisioning.runtime import host_checks

LONGEST_SYNC_SECONDS = 24 * 3600
# A sync that has lasted this long is polled less often, and holds no thread between polls.
FAST_POLL_PERIOD_SECONDS = 30


@step("shape_launch", on=its_host, overdue=give_up)
def launch(run: Run[MemberTask]) -> Outcome:
    change, host = Change(run), Host.objects.get(pk=settings.HOST_ID)
    run.begin("start", f"Start a new member on MongoDB {change.deployment.version}")
    member = change.member
    # Another process may have taken the port. The address can still change: the set does not have it yet.
    new_address = partial(place.free_address, change.deployment, host) if change.task.starts else None
    if failure := change.keep_running(member, new_address):
        return failure
    if not (connections.listens(member.address) and change.observe()[member.address].answers):
        return Wait(f"{member} is starting", 0.1)
    run.end(f"It is member {member.number}, at {member}.")
    return Done()


@step("shape_sync", on=its_host, overdue=give_up, can_cancel=True, is_long=True)
def sync(run: Run[MemberTask]) -> Outcome:
    change = Change(run)
    member = change.member
    run.state.began_at = began_at = run.state.began_at or time.time()
    title = (
        f"Wait until the replica set has found {member}"
        if member.conf.arbiter
        else f"Wait for the initial sync of {member}"
    )
    run.begin("sync", title, member.address)
    if run.operation.cancel_requested:
        return change.give_up("It was cancelled")
    if host_checks.disk().result == Result.FAILED and not member.conf.arbiter:
        return change.give_up("The sync was stopped before it filled the disk. Ask an operator to make room")
    if failure := change.keep_running(member):
        return failure
    seen = change.observe()
    view = seen[member.address]
    if view.is_too_stale:
        return change.give_up(f"{member} fell off the oplog before it had caught up. Enlarge the oplog first")
    if seen.primary and not why_behind(view):
        change.release(member, f"Verified: {view.role} on {view.version}.")
        return Done()
    if view.copied is not None:
        run.measure(view.copied)
    # A sync takes as long as the data needs, so its deadline is renewed while the member is syncing.
    seconds = time.time() - began_at
    is_syncing = bool(view.sync_source or view.copied is not None) and seconds < LONGEST_SYNC_SECONDS
    return Wait(_progress(view), 0.2 if seconds < FAST_POLL_PERIOD_SECONDS else 2, is_syncing)


def _progress(view: MemberView) -> str:
    if view.role == MemberRole.STARTING and view.copied is not None:
        return f"{view.address} has copied {view.copied:.0%} of the data"
    if not view.why_not_serving and why_behind(view):
        return f"{view.address} is {duration(view.lag)} behind"
    return view.why_not_serving or "there is no primary"
