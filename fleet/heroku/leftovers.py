"""Reports databases that outlive their add-on to the operators, since Heroku will not ask again."""

from django.db.models import Exists, OuterRef
from django.utils import timezone

from fleet.models import HerokuResource, ResourceState
from provisioning.models import Operation, OperationKind


def report() -> None:
    ended = HerokuResource.objects.without_secrets().filter(state=ResourceState.DEPROVISIONED)
    deletes = Operation.objects.filter(kind=OperationKind.DELETE, database=OuterRef("database"))
    left = ended.filter(~Exists(deletes.unfinished()), database__isnull=False, database__deleted_at=None)
    for resource in left.filter(failing_since=None):
        last = Operation.objects.filter(kind=OperationKind.DELETE, database=resource.database_id).first()
        problem = f"The add-on is removed, but its database is not. {last.reason if last else ''}".strip()
        ended.filter(pk=resource.pk).update(problem=problem, failing_since=timezone.now())
    noted = ended.filter(failing_since__isnull=False)
    noted.filter(database__deleted_at__isnull=False).update(problem="", failing_since=None)
