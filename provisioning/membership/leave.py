"""Drains a member that leaves the set, then removes its process and its files."""

from django.conf import settings
from django.db.models.functions import Greatest

from provisioning.engine.outcomes import Done, OnHost, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership.state import (
    Change,
    MemberTask,
    give_up,
    its_host,
    its_host_if_alive,
    its_host_if_reachable,
    skip,
)
from provisioning.models import Deployment, Member
from provisioning.rolling import drain
from provisioning.runtime import processes, sync_sources


@step(
    "shape_reroute", on=its_host_if_reachable, deadline=lambda run: sync_sources.REROUTE_SECONDS, overdue=skip
)
def reroute(run: Run[MemberTask]) -> Outcome:
    change = Change(run)
    seen, asked_at = change.observe(), run.state.rerouted_at
    return sync_sources.sync_from_primary(change.deployment, seen, change.member.address, asked_at) or Done()


@step("shape_drain", on=its_host_if_reachable, deadline=lambda run: settings.DRAIN_SECONDS + 5, overdue=skip)
def drain_work(run: Run[MemberTask]) -> Outcome:
    change = Change(run)
    view = (seen := change.observe())[change.member.address]
    if view.why_not_serving or view.conf.arbiter:
        return Done()
    work = drain.find(change.deployment, view.address, cursors=True)
    if (
        wait := drain.await_grace(work, view.address, run.state, {})
    ) and change.member.host_id == settings.HOST_ID:
        drain.keep_new_work_away(change.member, seen, run.state)
    return wait or Done()


@step("shape_discard", on=its_host_if_alive, overdue=give_up)
def discard(run: Run[MemberTask]) -> Outcome:
    """Removes a member that has left the set. Its row goes last, so that a delete finds its files."""
    change = Change(run)
    if not (member := change.find_member()):
        return Done()
    if member.host_id == settings.HOST_ID:
        if wait := _remove_here(change, member):
            return wait
    elif member.host and member.host.written_off_at:
        run.begin("remove", f"Forget {member}, whose host is decommissioned", member.address)
    else:
        return OnHost(its_host(run))
    with run.fenced():
        Member.objects.filter(pk=member.pk).delete()
        highest = Greatest("highest_removed_number", member.number)
        Deployment.objects.filter(pk=member.deployment_id).update(highest_removed_number=highest)
        run.end()
    return Done()


def _remove_here(change: Change, member: Member) -> Wait | None:
    change.run.begin("remove", f"Stop {member} and remove its files", member.address)
    change.mark_planned_restart(member)
    with change.run.fenced():
        Member.objects.filter(pk=member.pk).update(should_run=False)
    return processes.remove(change.run, member)
