"""Decides which host can read a backup: any host with a bucket, otherwise the one that has it on disk."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.db.models import Q, QuerySet

from controlplane.refusals import Refusal
from provisioning.engine.outcomes import ANY_HOST
from provisioning.models import Backup, BackupPolicy, Deployment, Host
from provisioning.runtime import hosts

BUCKET_ADVICE = "An operator can move the backups to a bucket, which all hosts share."


def bucket() -> str:
    """Returns the backup bucket's URL, or "" if this host keeps backups on local disk."""
    options: dict = settings.STORAGES["backups"]["OPTIONS"]
    if "bucket_name" not in options:
        return ""
    place = f"{options['bucket_name']}/{options['location']}".rstrip("/")
    return f"{options['endpoint_url'].rstrip('/')}/{place}" if options["endpoint_url"] else f"s3://{place}"


def place() -> str:
    return bucket() or str(settings.HOME.backups)


@contextmanager
def refusing(what: str) -> Iterator[None]:
    """Turns a failure of the store into a refusal for an operator, which begins with `what`."""
    try:
        yield
    except Refusal:
        raise
    except Exception as error:  # Each kind of store has errors of its own.
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise Refusal("store_unavailable", f"{what} in {place()}: {cause}.") from error


def _agents() -> QuerySet[Host]:
    return Host.objects.filter(is_agent=True, backup_store="", written_off_at=None)


def _taken_on(host: Host) -> Q:
    return Q(member__startswith=f"{host.address}:")


def agent_storing(backup: Backup) -> Host | None:
    return _agents().filter(address=backup.member.rpartition(":")[0]).first()


def host_storing(backup: Backup) -> Host | None:
    """Returns the only host that can read the backup, or None if any host can."""
    if (agent := agent_storing(backup)) or bucket():
        return agent
    return Host.objects.filter(is_agent=False).order_by("seen_at").last()


def reading_queue(backup: Backup, deployment: Deployment) -> str:
    keeper = host_storing(backup)
    return keeper.queue if keeper else hosts.first_queue(deployment, backup.part)


def kept_by(host: Host) -> QuerySet[Backup]:
    """Returns the backups on this agent's local disk."""
    is_keeping = _agents().filter(pk=host.pk).exists()
    return Backup.objects.filter(_taken_on(host)) if is_keeping else Backup.objects.none()


def on_agents(backups: QuerySet[Backup]) -> QuerySet[Backup]:
    """Filters to the backups on an agent's local disk, which does not have the captured oplog."""
    return backups.filter(Q(*map(_taken_on, _agents()), Q(pk__in=[]), _connector=Q.OR))


def removable_here(backups: QuerySet[Backup]) -> QuerySet[Backup]:
    """Filters to the backups that this host removes: an agent its own, the control plane all others."""
    if settings.IS_AGENT:
        here = _agents().filter(pk=settings.HOST_ID).first()
        return backups.filter(_taken_on(here)) if here else backups.none()
    for agent in _agents():
        backups = backups.exclude(_taken_on(agent))
    return backups


def capture_queue(deployment: Deployment) -> str:
    """Returns the queue of the host that captures the deployment's oplog.

    Without a bucket the control plane captures every oplog, so that the slices stay together.
    """
    return hosts.first_queue(deployment) if bucket() else ANY_HOST


def captured_here(policies: QuerySet[BackupPolicy]) -> QuerySet[BackupPolicy]:
    if bucket():
        return policies.filter(database__deployment__in=hosts.deployments_coordinated_here())
    return policies.none() if settings.IS_AGENT else policies
