from dataclasses import dataclass

from django.db.models import Count, Q
from django.http import HttpRequest
from django.utils.functional import SimpleLazyObject

from alerts.models import AlertState
from alerts.rules.catalogue import Severity
from alerts.visibility import alerts_for


@dataclass(frozen=True)
class Bell:
    open: int = 0
    firing: int = 0
    critical: int = 0

    @property
    def tone(self) -> str:
        return "bad" if self.critical else "warning" if self.firing else "neutral"


def alert_count(request: HttpRequest) -> dict[str, object]:
    """Adds the counts of open alerts, lazily, so that a fragment without the bell costs no query."""
    return {"open_alerts": SimpleLazyObject(lambda: _bell(request))}


def _bell(request: HttpRequest) -> Bell:
    if not request.user.is_authenticated:
        return Bell()
    firing = Q(state=AlertState.FIRING)
    counts = (
        alerts_for(request.user)
        .open()
        .aggregate(
            open=Count("pk"),
            firing=Count("pk", filter=firing),
            critical=Count("pk", filter=firing & Q(severity=Severity.CRITICAL)),
        )
    )
    return Bell(**counts)
