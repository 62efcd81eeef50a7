"""What happened to a database, for marking on its charts."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from uuid import UUID

from controlplane.accounts.models import Event
from insights.sampling.deployments import ELECTION, VERSION_SEEN
from provisioning.models import Database, OperationKind, OperationState

# Of each kind, so that a set that keeps electing crowds out no version change.
MOST_MARKS = 100


class MarkKind(StrEnum):
    VERSION_CHANGE = "version_change"
    ELECTION = "election"


@dataclass(frozen=True)
class Mark:
    at: datetime
    kind: MarkKind
    label: str
    operation: UUID | None = None


def marks_since(database: Database, start: datetime) -> list[Mark]:
    """Return the version changes and elections since `start`, newest first."""
    marks = [
        *_version_changes(database, start),
        *_event_marks(database, start, VERSION_SEEN, MarkKind.VERSION_CHANGE),
        *_event_marks(database, start, ELECTION, MarkKind.ELECTION),
    ]
    return sorted(marks, key=lambda mark: mark.at, reverse=True)


def _version_changes(database: Database, start: datetime) -> list[Mark]:
    changes = database.operations.filter(kind=OperationKind.CHANGE_VERSION, started_at__gte=start)
    rows = changes.order_by("-started_at").values_list("started_at", "title", "state", "id")[:MOST_MARKS]
    return [
        Mark(at, MarkKind.VERSION_CHANGE, f"{title}: {OperationState(state).label.lower()}.", pk)
        for at, title, state, pk in rows
        if at
    ]


def _event_marks(database: Database, start: datetime, event_kind: str, kind: MarkKind) -> list[Mark]:
    events = Event.objects.filter(database_id=database.id, kind=event_kind, created_at__gte=start)
    rows = events.order_by("-created_at").values_list("created_at", "message")[:MOST_MARKS]
    return [Mark(at, kind, message) for at, message in rows]
