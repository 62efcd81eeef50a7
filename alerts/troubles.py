"""Conditions that SQL can list: whatever a source does not name is well."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from uuid import UUID

from alerts.rules.catalogue import Kind
from alerts.rules.situation import Finding, Found

Source = Callable[[datetime], Iterator[Found]]
SOURCES: dict[Kind, Source] = {}


def findings(now: datetime, standing: Sequence[tuple[UUID | None, str, str]]) -> Iterator[Found]:
    """`standing` has the database, kind and subject of each condition that is under way."""
    for kind, source in SOURCES.items():
        found = list(source(now))
        yield from found
        earlier = {(database, subject) for database, of_kind, subject in standing if of_kind == kind}
        for database, subject in earlier - {(database, finding.subject) for database, _, finding in found}:
            yield database, None, Finding(kind, subject, now, 0)
