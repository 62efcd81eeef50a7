"""Enqueues requested operations, with idempotency keys and dry runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import QuerySet, UUIDField

from controlplane.accounts import access
from controlplane.accounts.models import User
from controlplane.prepared import prepared
from controlplane.refusals import Conflict, Refusal
from provisioning.domain import cluster, prices
from provisioning.engine import queue
from provisioning.engine.workflows import P, Workflow
from provisioning.models import Database, Deployment, Host, Operation, OperationKind
from provisioning.runtime import quotes, readiness, shared
from provisioning.runtime.params import VersionChange


class DryRun(Exception):
    """The request would be accepted. Raised so that its transaction, and the rows made in it, roll back."""

    def __init__(self, title: str, cost: prices.Quote) -> None:
        super().__init__(title)
        self.title, self.cost = title, cost


@dataclass(frozen=True)
class Requester:
    # None where Changeover acts by itself.
    user: User | None
    idempotency_key: str = ""
    # A digest of the whole request, so that a key reused for another request is refused.
    digest: str = ""
    dry_run: bool = False

    def once(self, work: Callable[["Requester"], Operation]) -> Operation:
        """Returns the operation that this idempotency key has started, or else starts one with `work`."""
        try:
            return self.earlier_operation() or work(self)
        except Refusal:
            # Perhaps refused because a concurrent request with the same key has just been accepted.
            if twin := self.earlier_operation():
                return twin
            raise

    def earlier_operation(self) -> Operation | None:
        if not (self.user and self.idempotency_key):
            return None
        own = Operation.objects.filter(requested_by=self.user, idempotency_key=self.idempotency_key)
        operation = access.visible_to(self.user, own).first()
        if operation and operation.request_digest != self.digest:
            raise Conflict(
                "idempotency_key_reused",
                f"This Idempotency-Key was used for another request (operation {operation.pk}). "
                "Send a new key with each new request.",
            )
        return operation


def enqueue(
    by: Requester, workflow: Workflow[P], database: Database, title: str, params: P, **fields: Any
) -> Operation:
    """Stores a requested operation. Call it in the transaction that makes whatever else that needs."""
    if database.holds_sandboxes:
        shared.require_may_change(by.user, database.deployment)
    require_offered(database.deployment, workflow)
    needs_members = not (workflow.is_aside or workflow.creates or workflow.kind == OperationKind.DELETE)
    if needs_members and not database.is_sandbox:
        readiness.require_no_pause_ahead(database.deployment)
    if hosts := _awaiting_inventory(database.deployment_id):
        raise Conflict(
            "awaiting_inventory",
            f"The control plane was restored from a backup, and the host at {hosts[0].address} has not yet "
            "reported what its members run. An operator can start its agent, or decommission it.",
        )
    if by.dry_run:
        raise DryRun(title, quotes.of_request(workflow, database, params))
    who = {"requested_by": by.user, "idempotency_key": by.idempotency_key, "request_digest": by.digest}
    try:
        with transaction.atomic():
            return queue.add(workflow, database, title, params, **who, **fields)
    except IntegrityError as error:
        if workflow.kind == OperationKind.CHANGE_VERSION:
            refuse_second_change(database.deployment)
        raise Conflict("concurrent_request", "Another request got there first. Try again.") from error


@prepared(UUIDField())
def _awaiting_inventory(deployment: Any) -> QuerySet[Host]:
    return Host.objects.awaiting_inventory().filter(members__deployment=deployment).order_by("pk")


def require_offered(deployment: Deployment, workflow: Workflow) -> None:
    if deployment.is_sharded and not workflow.runs_on_clusters:
        raise cluster.not_offered(workflow.cluster_refusal)


def refuse_second_change(deployment: Deployment) -> None:
    changes = Operation.objects.unfinished().filter(kind=OperationKind.CHANGE_VERSION)
    if first := changes.filter(deployment=deployment).first():
        raise Conflict(
            "change_in_progress",
            f"The database is already being changed to {VersionChange.of(first).version} "
            f"(operation {first.pk}). Wait for that change, or cancel it.",
        )
