from collections.abc import Iterable
from uuid import UUID

from alerts.models import RuleSetting
from alerts.rules.catalogue import RULES, Kind, Tuning


class Tunings:
    """How each rule is set for each database, read in one query."""

    def __init__(self, settings: Iterable[RuleSetting]) -> None:
        self._changed = {(setting.database_id, setting.kind): setting.tuning for setting in settings}

    def of(self, database_id: UUID | None, kind: Kind) -> Tuning:
        return (database_id and self._changed.get((database_id, kind))) or RULES[kind].defaults
