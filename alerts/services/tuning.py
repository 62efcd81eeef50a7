"""A database's own settings of the rules. A team sets its own; an operator sets both sides'."""

from dataclasses import dataclass, replace
from typing import Any

from alerts.locks import exclusively
from alerts.models import RuleSetting
from alerts.rules.audiences import SIDES, Audience
from alerts.rules.catalogue import DATABASE_RULES, HOUR, SANDBOX_KINDS, Rule, Tuning
from alerts.tunings import Tunings
from alerts.visibility import side_of
from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.refusals import Refusal
from provisioning.models import Database

LONGEST_SECONDS = 24 * HOUR


@dataclass(frozen=True)
class TunedRule:
    rule: Rule
    tuning: Tuning
    # For an operator: what the team has set for its own channels, if that differs.
    teams_own: "TunedRule | None" = None

    @property
    def is_default(self) -> bool:
        return self.tuning == self.rule.defaults

    @property
    def levels(self) -> list[tuple[str, str]]:
        """Each severity, the lowest first, with the measurement that reaches it."""
        side = "or less" if self.rule.lower_is_worse else "or more"
        return [
            (severity, f"{self.rule.quantity(limit)} {side}" if self.rule.measures else "")
            for severity, limit in reversed(self.tuning.thresholds.items())
        ]


def rules_of(user: User, database: Database) -> dict[str, TunedRule]:
    tunings = Tunings(RuleSetting.objects.filter(database=database))
    kinds = SANDBOX_KINDS if database.is_sandbox else DATABASE_RULES
    return {
        kind: _tuned(DATABASE_RULES[kind], tunings.of(database.pk, kind), side_of(user)) for kind in kinds
    }


def _tuned(rule: Rule, by_side: dict[Audience, Tuning], side: Audience) -> TunedRule:
    teams = by_side[Audience.TEAM]
    return TunedRule(rule, by_side[side], TunedRule(rule, teams) if teams != by_side[side] else None)


def tune(actor: User, database: Database, rule: Rule, changes: dict[str, Any]) -> None:
    with exclusively():
        before = rules_of(actor, database)[rule.kind]
        tuning = replace(before.tuning, **changes)
        _check(rule, tuning)
        if tuning == before.tuning and not before.teams_own:
            return
        own = {name: value for name, value in vars(tuning).items() if value != getattr(rule.defaults, name)}
        for side in SIDES if actor.is_operator else [Audience.TEAM]:
            RuleSetting.objects.filter(database=database, kind=rule.kind, side=side).delete()
            if own:
                RuleSetting.objects.create(database=database, kind=rule.kind, side=side, changes=own)
        was_on = before.tuning.enabled
        verb = "Changed" if tuning.enabled == was_on else "Turned on" if tuning.enabled else "Turned off"
        message = f"{verb} the alert rule “{rule.title}” on {database}."
        record_event(database, "alert_rule.changed", message, actor, alert_kind=rule.kind, **vars(tuning))


def reset(actor: User, database: Database, rule: Rule) -> None:
    tune(actor, database, rule, vars(rule.defaults))


def _check(rule: Rule, tuning: Tuning) -> None:
    for name in ("hold_seconds", "clear_seconds"):
        if not 0 <= getattr(tuning, name) <= LONGEST_SECONDS:
            raise _invalid(name, f"Give a time from 0 to {LONGEST_SECONDS:,} seconds (one day).")
    if tuning.hold_seconds and not rule.has_hold:
        raise _invalid("hold_seconds", f"“{rule.title}” fires at once, so it cannot be given a delay.")
    if rule.measures:
        _check_thresholds(rule, tuning)
    elif tuning.warning is not None or tuning.critical is not None:
        name = "warning" if tuning.warning is not None else "critical"
        raise _invalid(name, f"“{rule.title}” measures nothing, so it has a severity and no thresholds.")


def _check_thresholds(rule: Rule, tuning: Tuning) -> None:
    if tuning.severity:
        raise _invalid(
            "severity", f"“{rule.title}” takes its severity from its warning and critical thresholds."
        )
    if tuning.warning is None and tuning.critical is None:
        raise _invalid(
            "warning", "Give at least one threshold, or turn the rule off and leave them as they were."
        )
    for name, limit in (("warning", tuning.warning), ("critical", tuning.critical)):
        if limit is not None and not 0 < limit <= rule.ceiling:
            raise _invalid(name, f"Give a threshold above 0 and at most {rule.quantity(rule.ceiling)}.")
    if (
        tuning.warning is not None
        and tuning.critical is not None
        and rule.crosses(tuning.warning, tuning.critical)
    ):
        side = "below" if rule.lower_is_worse else "above"
        cause = f"The critical threshold must be {side} the warning one ({rule.quantity(tuning.warning)})."
        raise _invalid("critical", cause)


def _invalid(field: str, cause: str) -> Refusal:
    return Refusal("invalid_rule", cause, field=field)
