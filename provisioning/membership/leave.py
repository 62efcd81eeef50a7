"""Take a member out of use gently, and in the end remove its process and its files."""

from django.conf import settings
from django.db.models.functions import Greatest

from provisioning.engine.outcomes import Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership import processes
from provisioning.membership.state import Reshaping, give_up, skip
from provisioning.models import Deployment, Member
from provisioning.rolling import drain
from provisioning.runtime import members, sync_sources


@step(skip, lambda run: sync_sources.REROUTE_SECONDS)
def shape_reroute(run: Run) -> Outcome:
    shaping = Reshaping(run)
    seen, asked_at = shaping.roll.observe(), shaping.notes.setdefault("rerouted_at", {})
    return (
        sync_sources.around(shaping.deployment, seen, shaping.member.address, asked_at) or shaping.proceed()
    )


@step(skip, lambda run: settings.DRAIN_SECONDS + 5)
def shape_drain(run: Run) -> Outcome:
    shaping = Reshaping(run)
    view = shaping.roll.observe()[shaping.member.address]
    if view.why_not_serving or view.seat.arbiter:
        return shaping.proceed()
    return drain.drain(shaping.roll, view.address, cursors=True) or shaping.proceed()


@step(give_up)
def shape_discard(run: Run) -> Outcome:
    """A member that has left the set would run on. Its row goes last, so that a delete finds its files."""
    shaping = Reshaping(run)
    if not (member := shaping.find_member(shaping.task.number)):
        return shaping.proceed()
    if member.host_id == settings.HOST_ID:
        if wait := _remove_here(shaping, member):
            return wait
    elif member.host and member.host.written_off_at:
        run.begin("remove", f"Forget {member}, whose host is dead", member.address)
    else:
        return shaping.roll.go("shape_discard", member.address)
    with run.fenced():
        Member.objects.filter(pk=member.pk).delete()
        highest = Greatest("highest_removed_number", member.number)
        Deployment.objects.filter(pk=member.deployment_id).update(highest_removed_number=highest)
        run.end()
    return shaping.proceed()


def _remove_here(shaping: Reshaping, member: Member) -> Wait | None:
    shaping.run.begin("remove", f"Stop {member} and remove its files", member.address)
    processes.excuse(shaping, member)
    with shaping.run.fenced():
        Member.objects.filter(pk=member.pk).update(should_run=False)
    with (mongod := members.mongod_of(member)).lock():
        if wait := processes.kill(shaping, member):
            return wait
        mongod.remove()
    return None
