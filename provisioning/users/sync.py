"""Makes MongoDB's users match their rows in the metadata database.

This is not an operation, since a leaked password cannot wait behind a rolling upgrade. A request stores the
change and tries it at once, and `reconcile` finishes the rest. Two attempts can overlap, and the slower may
undo the other's work, so every change is checked again once all attempts that knew nothing of it are over.
"""

import json
import logging
import time
from datetime import datetime, timedelta

import pymongo
from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Coalesce
from django.utils import timezone
from pymongo.errors import ConnectionFailure, PyMongoError

from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from provisioning.domain import usernames
from provisioning.drivers import brought_users, customers, logins, sandboxes
from provisioning.drivers.connections import Endpoint
from provisioning.models import Database, DatabaseUser, DeploymentState
from provisioning.models.logins import RemovedUser, RotationState, UserInventory
from provisioning.runtime import members

logger = logging.getLogger(__name__)

ATTEMPT_SECONDS = 20
RECHECK_AFTER = timedelta(seconds=2 * ATTEMPT_SECONDS)
# The limits of one pass of `reconcile`. The rest is then the longest overdue, and first in the next.
BATCH, PASS_SECONDS = 200, 40


def lock(database: Database) -> None:
    """Locks the database's row until the transaction ends, which serializes changes to its users."""
    Database.objects.select_for_update(no_key=True).get(pk=database.pk)


def successor(database: Database, username: str) -> str:
    """Returns the username of a user's next password. It skips one that a brought user logs in as."""
    brought = database.users.filter(auth_source=database.namespace)
    while brought.filter(login_name=(username := usernames.successor(username))).exists():
        pass
    return username


def discard(user: DatabaseUser) -> None:
    """Deletes a user's row and schedules its drop from MongoDB. Call it under `lock`."""
    RemovedUser.objects.create(database_id=user.database_id, username=user.username)
    user.delete()


def discard_all(database: Database) -> None:
    """Deletes a deleted database's user rows. A sandbox's server lives on, so is checked again later."""
    if database.is_sandbox:
        later = {"is_dropped": True, "check_at": timezone.now() + RECHECK_AFTER}
        for user in database.users.all():
            database.removed_users.create(username=user.username, **later)
    database.users.all().delete()


def retire(database: Database, old: DatabaseUser, actor: User | None) -> None:
    """Discards the old user of a rotation, and records the event. Call it under `lock`."""
    discard(old)
    message = (
        f"Retired the old password of {old.name} in "
        f"{database}{'' if actor else ': its overlap period ended'}."
    )
    record_event(database, "database_user.retired", message, actor, name=old.name, username=old.username)


def apply_pending(database: Database) -> None:
    """Applies the database's pending user changes to MongoDB. After an error they stay due."""
    began = timezone.now()
    try:
        # It begins before SQL is read, so a process that stalls sends nothing that is long out of date.
        with pymongo.timeout(ATTEMPT_SECONDS):
            _attempt(database, began)
    except PyMongoError as error:
        logger.warning("The users of %s are not settled yet: %s", database.pk, type(error).__name__)


def _attempt(database: Database, began: datetime) -> None:
    removals = list(database.removed_users.filter(Q(is_dropped=False) | Q(check_at__lte=began)))
    users = list(database.users.filter(Q(standing=RotationState.NEW) | Q(check_at__lte=began)))
    if not (removals or users):
        return
    allowed = _allow_list(database)
    leader = members.observe(database.deployment).primary
    if not (leader and leader.writable):
        raise ConnectionFailure("there is no primary")
    primary = members.endpoint(database.deployment, leader.address)
    for removal in removals:
        logins.drop(primary, database.namespace, removal.username)
    for user in users:
        if user.is_brought:
            ensure_brought(primary, user, allowed)
        else:
            logins.ensure(
                primary, database.namespace, user.username, user.password, user.grant, database.is_sandbox
            )
        customers.grant_roles(primary, database.namespace, user.username, user.grant)
        logins.restrict(primary, database.namespace, user.username, allowed)
    logins.confirm(primary)
    with transaction.atomic():
        lock(database)
        for removal in removals:
            _mark_dropped(removal)
        for user in users:
            _mark_working(database, user)
            _mark_restricted(user, allowed, _allow_list(database))


def ensure_brought(primary: Endpoint, user: DatabaseUser, allowed: list[str]) -> None:
    """Makes a brought user. People know its password, so it has the allow-list from its first moment."""
    namespace, credentials = user.database.namespace, json.loads(user.credentials)
    brought_users.ensure(primary, namespace, user.username, user.account, credentials, user.grant, allowed)


def _allow_list(database: Database) -> list[str]:
    return Database.objects.values_list("allow_list", flat=True).get(pk=database.pk)


def _mark_restricted(user: DatabaseUser, given: list[str], wanted: list[str]) -> None:
    if given != user.allow_list or given != wanted:
        check_at = timezone.now() + (RECHECK_AFTER if given == wanted else timedelta())
        DatabaseUser.objects.filter(pk=user.pk).update(allow_list=given, check_at=check_at)


def restrict_all(primary: Endpoint, database: Database) -> None:
    """Applies the allow-list to every user, just before ready. Until then a copy logs in as the customer."""
    if allowed := _allow_list(database):
        for user in database.users.all():
            logins.restrict(primary, database.namespace, user.username, allowed)
        database.users.update(allow_list=allowed)


def match_rows(primary: Endpoint, database: Database) -> None:
    """Brings the users up to date after a switchover, whose copy of them was made some seconds before."""
    if UserInventory.objects.filter(pk=database.pk).exists():
        return  # The rows are not to be trusted yet.
    found = logins.customers_in(primary, database.namespace)
    with transaction.atomic():
        lock(database)
        for username in found.keys() - {user.username for user in database.users.all()}:
            database.removed_users.get_or_create(username=username, is_dropped=False)
        database.users.update(check_at=timezone.now())
    apply_pending(database)


def _mark_dropped(removal: RemovedUser) -> None:
    row = RemovedUser.objects.filter(pk=removal.pk)
    if removal.is_dropped:
        row.delete()
    else:
        row.update(is_dropped=True, check_at=timezone.now() + RECHECK_AFTER)


def _mark_working(database: Database, user: DatabaseUser) -> None:
    row, now = DatabaseUser.objects.filter(pk=user.pk), timezone.now()
    if user.standing != RotationState.NEW:
        row.update(check_at=None)
    elif row.filter(standing=RotationState.NEW).update(
        standing=RotationState.CURRENT, check_at=now + RECHECK_AFTER
    ):
        earlier = [other.pk for other in database.users.exclude(pk=user.pk) if other.name == user.name]
        retire_at = now + user.overlap if user.overlap else None
        database.users.filter(pk__in=earlier).update(standing=RotationState.OLD, retire_at=retire_at)


def reconcile() -> None:
    """Runs timed retirements, rechecks and the changes that requests left unfinished, once a minute."""
    now, ends_at = timezone.now(), time.monotonic() + PASS_SECONDS
    users = DatabaseUser.objects.filter(Q(check_at__lte=now) | Q(retire_at__lte=now))
    removals = RemovedUser.objects.filter(check_at__lte=now)
    due = [
        *removals.order_by("check_at").values_list("check_at", "database")[:BATCH],
        *users.annotate(at=Coalesce("check_at", "retire_at"))
        .order_by("at")
        .values_list("at", "database")[:BATCH],
    ]
    for pk in dict.fromkeys(pk for _, pk in sorted(due)):
        if time.monotonic() > ends_at:
            return
        _reconcile_database(Database.objects.select_related("deployment").get(pk=pk))


def _reconcile_database(database: Database) -> None:
    now = timezone.now()
    with transaction.atomic():
        lock(database)
        for old in database.users.filter(retire_at__lte=now):
            retire(database, old, None)
        # To the back of the line, so that databases which do not answer cannot keep others waiting.
        for rows in (database.users, database.removed_users):
            rows.filter(check_at__lte=now).update(check_at=now)
    if database.deleted_at:
        _recheck_deleted(database, now)
    elif database.state == DeploymentState.READY:
        apply_pending(database)


def _recheck_deleted(database: Database, now: datetime) -> None:
    """Drops what a sync that overlapped the delete has recreated. No other sandbox reuses the name."""
    try:
        if database.is_sandbox and database.deployment.state == DeploymentState.READY:
            with pymongo.timeout(ATTEMPT_SECONDS):
                sandboxes.drop(members.leader(database.deployment), database.namespace)
    except PyMongoError as error:
        logger.warning("The users of %s are not settled yet: %s", database.pk, type(error).__name__)
    else:
        database.removed_users.filter(check_at__lte=now).delete()
