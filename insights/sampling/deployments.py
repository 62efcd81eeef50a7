"""Keeps a deployment's own row in step with what its primary says."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import Q, QuerySet

from controlplane.accounts.events import new_event, record_event
from insights.sampling.samples import KnownDeployment, Sample
from insights.watching.members import set_members
from provisioning.domain import cluster
from provisioning.domain.observation import MemberRole
from provisioning.models import Database, Deployment, Member, Operation
from provisioning.models.operations import ACTIVE

ELECTION = "deployment.election"
VERSION_SEEN = "deployment.version_seen"


def reconcile(samples: Sequence[Sample]) -> None:
    for sample in samples:
        known = sample.target.deployment
        if sample.target.part:
            # Each of a cluster's sets has terms of its own, and the config servers' FCV is the cluster's.
            if (
                sample.target.part == cluster.CONFIG
                and sample.reading.leads
                and sample.fcv not in ("", known.fcv)
            ):
                _note_fcv(sample)
            continue
        # A primary that is cut off goes on calling itself one for a while, in its old term.
        if not sample.reading.leads or 0 < sample.term < known.term:
            continue
        if sample.term > known.term:
            _note_term(sample)
        if sample.fcv not in ("", known.fcv):
            _note_fcv(sample)
        if not known.managed and sample.confs and sample.confs != known.confs:
            set_members(known.id, sample.confs)
        if not known.managed and sample.reading.version not in ("", known.version):
            _note_version(known, sample.reading.version)


@transaction.atomic
def _note_term(sample: Sample) -> None:
    known, address = sample.target.deployment, sample.reading.address
    # The first term that is seen is no news.
    if Deployment.objects.filter(pk=known.id, term__lt=sample.term).update(term=sample.term) and known.term:
        for database in _databases_on(known):
            event = new_event(
                database, ELECTION, f"{address} was elected primary.", primary=address, term=sample.term
            )
            event.created_at = sample.reading.sampled_at
            event.save()


@transaction.atomic
def _note_fcv(sample: Sample) -> None:
    """Store the sampled FCV, unless an operation has been running since the sample began."""
    pk = sample.target.deployment.id
    at_work = Q(state__in=ACTIVE) | Q(finished_at__gte=sample.reading.sampled_at)
    busy = Operation.objects.on_members().filter(at_work, deployment=pk).values("deployment")
    Deployment.objects.filter(pk=pk).exclude(pk__in=busy).update(fcv=sample.fcv)


@transaction.atomic
def _note_version(known: KnownDeployment, version: str) -> None:
    """Store a watched deployment's new version, once every member that answers runs it."""
    answering = Member.objects.filter(deployment=known.id).exclude(role=MemberRole.DOWN)
    if answering.exclude(version__in=("", version)).exists():
        return
    unchanged = Deployment.objects.filter(pk=known.id, version=known.version)
    if unchanged.update(version=version, previous_version=known.version):
        message = f"The version changed from {known.version} to {version}."
        for database in _databases_on(known):
            record_event(database, VERSION_SEEN, message, **{"from": known.version, "to": version})


def _databases_on(known: KnownDeployment) -> QuerySet[Database]:
    return Database.objects.live().filter(deployment=known.id)
