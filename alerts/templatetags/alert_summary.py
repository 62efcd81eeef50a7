"""A database's open alerts, for its Overview."""

from dataclasses import dataclass

from django import template

from alerts.links import subject_of
from alerts.models import Alert
from alerts.views.alerts import most_urgent_first
from alerts.visibility import alerts_for
from provisioning.models import Database

register = template.Library()
register.filter(subject_of)


@dataclass(frozen=True)
class OpenAlerts:
    # The most urgent first.
    rows: list[Alert]

    @property
    def count(self) -> int:
        return len(self.rows)

    @property
    def is_critical(self) -> bool:
        return any(alert.is_critical for alert in self.rows)


@register.simple_tag(takes_context=True)
def open_alerts_of(context: template.Context, database: Database) -> OpenAlerts:
    return OpenAlerts(list(most_urgent_first(alerts_for(context["request"].user).filter(database=database))))
