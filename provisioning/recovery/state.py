"""What the steps of one recovery share."""

from datetime import datetime
from uuid import UUID

from provisioning.engine.memory import State
from provisioning.engine.run import Run


class RecoverState(State):
    # Members' ids, as their hosts found them.
    with_files: list[str] = []
    unknown: list[str] = []
    displaced: list[str] = []
    # By member that has files: when they last took a write.
    written_at: dict[str, datetime] = {}
    backup: UUID | None = None
    # Backups that did not restore.
    skipped: list[UUID] = []
    # The moment of the data that it has come back with.
    as_of: datetime | None = None
    # The databases whose rows of users are older than that data, and those whose users are settled.
    outdated: list[UUID] = []
    settled: list[UUID] = []
    # Sentences for the operation's reason.
    notes: list[str] = []


def note(run: Run, sentence: str) -> None:
    if sentence not in (notes := run.enclosing(RecoverState).notes):
        notes.append(sentence)
