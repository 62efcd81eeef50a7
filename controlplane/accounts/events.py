"""Writing the audit log."""

from collections.abc import Iterable
from typing import Any, Protocol

from controlplane.accounts.models import Event, User


class Subject(Protocol):
    def event_fields(self) -> dict[str, Any]:
        """Returns the fields of `Event` that say whose it is and what it is about."""


def record_event(
    about: Subject | None, kind: str, message: str, actor: User | None = None, /, **data: Any
) -> None:
    """Records an event. Call it in the transaction of its cause, and put no secret in it.

    Only operators see one whose subject has no team. Without an actor, Changeover itself did it.
    """
    new_event(about, kind, message, actor, **data).save()


def record_events(events: Iterable[Event]) -> None:
    Event.objects.bulk_create(events, batch_size=500)


def new_event(
    about: Subject | None, kind: str, message: str, actor: User | None = None, /, **data: Any
) -> Event:
    """Returns an unsaved event, for `record_events`."""
    event = Event(kind=kind, message=message, actor=actor, **(about.event_fields() if about else {}))
    event.data |= data
    return event
