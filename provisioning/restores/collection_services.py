"""Requests to restore chosen collections into the live database. The caller has checked the role."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID

from django.db import transaction
from pymongo.errors import PyMongoError

from controlplane.pool import MEMBERS, take_slot
from controlplane.refusals import Conflict
from controlplane.times.moments import shown_with_zone
from provisioning.backups import services as backups
from provisioning.domain.text import counted, listed
from provisioning.drivers import staging
from provisioning.drivers.contents import JOIN
from provisioning.models import Backup, Database, Operation
from provisioning.restores import collection_names as names
from provisioning.restores.collection_names import Choice
from provisioning.restores.params import CollectionsParams
from provisioning.restores.services import restore_point
from provisioning.restores.workflows import RESTORE_COLLECTIONS
from provisioning.runtime import members, operations, readiness
from provisioning.runtime.operations import Requester


@dataclass(frozen=True)
class Preview:
    backup: Backup
    moment: datetime | None
    suffix: str
    keys: list[str]
    # Names that the backup does not list, and that its data or the oplog after it may yet have.
    unlisted: list[str]
    choices: list[Choice]

    @property
    def as_of(self) -> str:
        return shown_with_zone(self.moment) if self.moment else str(self.backup)


def preview(
    database: Database,
    collections: Sequence[str],
    backup: UUID | None = None,
    at: datetime | None = None,
    suffix: str | None = None,
) -> Preview:
    """Returns what would be restored, or refuses. The job checks it all again, on the data itself."""
    with transaction.atomic():
        base, moment = restore_point(database, backup, at)
    readiness.require_ready(database, "Collections cannot be restored into this database")
    own, listing, suffix = database.namespace, base.collections, names.checked_suffix(suffix)
    keys, unlisted = names.read(collections, listing, own)
    if unlisted and listing and not moment:
        raise names.lacking(unlisted, listing, "The backup")
    choices = names.choices([*keys, *unlisted], listing, own, suffix)
    if database.restriction:
        raise Conflict("restricted", f"{database} cannot accept more data. {database.why_restricted}")
    _require_free(
        database, [choice for choice in choices if choice.key in listing or not choice.database], suffix
    )
    return Preview(base, moment, suffix, keys, unlisted, choices)


def _require_free(database: Database, choices: Sequence[Choice], suffix: str) -> None:
    take_slot(database.team_id, MEMBERS)
    places = {(choice.database or database.namespace, choice.new_name): choice for choice in choices}
    with suppress(PyMongoError):
        if taken := [
            places[each] for each in staging.existing(members.writable(database.deployment), [*places])
        ]:
            raise names.taken([names.label(each.database, each.new_name) for each in taken], suffix)


def restore(
    by: Requester,
    database: Database,
    collections: Sequence[str],
    backup: UUID | None = None,
    at: datetime | None = None,
    suffix: str | None = None,
) -> Operation:
    seen = preview(database, collections, backup, at, suffix)
    named = [*seen.keys, *seen.unlisted]
    what = listed([key.replace(JOIN, ".") for key in named])
    what = what if len(what) <= 60 else counted(len(named), "collection")
    with transaction.atomic():
        readiness.lock_changeable(database)
        moment = seen.moment.astimezone(UTC) if seen.moment else None
        # Only the data can show where a name ends that the backup does not list.
        named = list(filter(str.strip, collections)) if seen.unlisted else named
        params = CollectionsParams(
            backups.lock_backup(seen.backup).pk, at=moment, collections=named, suffix=seen.suffix
        )
        title = f"Restore {what} into {database}, as of {seen.as_of}"
        return operations.enqueue(by, RESTORE_COLLECTIONS, database, title, params)
