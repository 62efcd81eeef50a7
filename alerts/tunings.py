from collections import defaultdict
from collections.abc import Iterable
from uuid import UUID

from alerts.models import RuleSetting
from alerts.rules.audiences import SIDES, Audience
from alerts.rules.catalogue import RULES, Kind, Tuning

_DEFAULTS = {kind: dict.fromkeys(SIDES, rule.defaults) for kind, rule in RULES.items()}


class Tunings:
    """How each rule is set for each database, read in one query."""

    def __init__(self, settings: Iterable[RuleSetting]) -> None:
        self._changed: dict[tuple[UUID | None, str], dict[Audience, Tuning]] = defaultdict(dict)
        for setting in settings:
            self._changed[setting.database_id, setting.kind][Audience(setting.side)] = setting.tuning

    def of(self, database_id: UUID | None, kind: Kind) -> dict[Audience, Tuning]:
        """Returns a rule's tuning on one database, for the team and for the operators."""
        changed = self._changed.get((database_id, kind))
        return _DEFAULTS[kind] | changed if changed else _DEFAULTS[kind]
