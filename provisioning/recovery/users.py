"""Settles the users of recovered data. The rows and the data are of two moments, and the newer wins."""

from datetime import timedelta

from django.db import transaction

from provisioning.domain.sandboxes import is_sandbox_namespace
from provisioning.domain.text import some
from provisioning.drivers import canary_data, expiry, logins, sandboxes
from provisioning.drivers.connections import Endpoint
from provisioning.engine.outcomes import Done, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.hosts import after_restore
from provisioning.models import Database, Deployment
from provisioning.models.logins import UserInventory
from provisioning.recovery.state import RecoverState, note
from provisioning.runtime import members
from provisioning.users import inventory, sync

# A change reaches MongoDB a moment after its event.
SLACK = timedelta(seconds=2)
MOST_NAMED = 10


def choose_truth(deployment: Deployment, state: RecoverState) -> None:
    """Calls off the inventory of users if the data is older than the rows. Call it before members start.

    An inventory would bring back the passwords that were retired since, and forget the new ones.
    """
    rows_as_of = after_restore.rows_as_of()
    if not state.as_of or (rows_as_of and state.as_of < rows_as_of + SLACK):
        for database in deployment.databases.live():
            inventory.call_off(database)
    awaited = UserInventory.objects.filter(database__deployment=deployment)
    state.outdated = list(awaited.values_list("pk", flat=True))


@step("recover_users")
def settle(run: Run) -> Outcome:
    deployment, state = run.operation.deployment, run.enclosing(RecoverState)
    run.begin("login", "Bring the users up to date")
    primary = members.leader(deployment)
    if not deployment.is_sharded:
        canary_data.prepare(primary)
    if deployment.is_shared:
        _drop_deleted(deployment, primary)
    for database in deployment.databases.ready().exclude(pk__in=state.settled):
        if not _settle(primary, database, database.pk in state.outdated):
            return Wait(f"the users of {database} have not been confirmed by MongoDB yet", 0.5)
        state.settled.append(database.pk)
    if deployment.is_shared and (gone := _deleted_since(deployment, primary)):
        note(
            run,
            f"These were deleted after the archive was taken. Delete them again: {some(gone, MOST_NAMED)}.",
        )
    return Done()


def _drop_deleted(deployment: Deployment, primary: Endpoint) -> None:
    """Drops the sandboxes that were deleted after the data's moment. One that SQL never knew stays."""
    present = list(filter(is_sandbox_namespace, sandboxes.namespaces_in(primary)))
    deleted = deployment.databases.filter(is_sandbox=True, namespace__in=present).exclude(deleted_at=None)
    for namespace in deleted.values_list("namespace", flat=True):
        sandboxes.drop(primary, namespace)


def _deleted_since(deployment: Deployment, primary: Endpoint) -> list[str]:
    held = deployment.databases.ready().sandboxes().exclude(namespace__in=sandboxes.intact_in(primary))
    return sorted(held.values_list("name", flat=True))


def _settle(primary: Endpoint, database: Database, is_outdated: bool) -> bool:
    if is_outdated or UserInventory.objects.filter(pk=database.pk).exists():
        return inventory.take(database)
    if database.is_sandbox:
        sandboxes.create_roles(primary, database.namespace)
        if not database.any_expiry_paused_at:  # It may have been resumed since.
            expiry.reinstate(primary, database.namespace, members.suspended_in(database))
    found = logins.customers_in(primary, database.namespace)
    with transaction.atomic():
        sync.lock(database)
        # Only MongoDB knew their passwords.
        lost = [user.pk for user in database.users.all() if user.is_lost and user.username not in found]
        database.users.filter(pk__in=lost).delete()
    sync.match_rows(primary, database)
    found = logins.customers_in(primary, database.namespace)
    wanted = {user.username: user.password for user in database.users.all()}
    return found.keys() == wanted.keys() and all(found[name].fits(wanted[name]) for name in wanted)
