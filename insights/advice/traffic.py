"""What the samples say of a database's memory and of where its reads go."""

import time

from insights.advice.rules.notes import Traffic
from insights.history.figures import MEMBER_FIGURES, Summary
from insights.history.tiers import RAW
from insights.latest import latest_readings
from insights.models import Point
from provisioning.models import Database
from provisioning.rules.observation import MemberRole

RECENT_SECONDS = 300


def cache_bytes(database: Database) -> int | None:
    reading = latest_readings([database.deployment_id]).get(database.deployment_id)
    return (
        min(filter(None, (member.cache_size for member in reading.members)), default=None)
        if reading
        else None
    )


def traffic_of(database: Database) -> Traffic | None:
    """Means of the last minutes. A sandbox has none: the samples count its neighbours' reads too."""
    readable = [member for member in database.deployment.members.all() if member.seat.serves_clients]
    primary = next((member for member in readable if member.role == MemberRole.PRIMARY), None)
    secondaries = [member for member in readable if member.role == MemberRole.SECONDARY]
    if database.is_sandbox or not (primary and secondaries):
        return None
    recent = Point.objects.filter(
        series__in=[member.pk for member in readable], step=RAW.step, at__gte=time.time() - RECENT_SECONDS
    )
    points = [
        (series, Summary.unpack(RAW.step, packed))
        for series, packed in recent.values_list("series", "figures")
    ]

    def mean(member_id: object, *names: str) -> float:
        own = [summary for series, summary in points if series == member_id]
        summary, places = Summary.of(own) if own else None, map(MEMBER_FIGURES.index, names)
        return sum(summary.means[place] for place in places if summary and summary.knows(place))

    writes = mean(primary.pk, "inserts", "updates", "deletes")
    return Traffic(
        mean(primary.pk, "queries"), writes, [mean(member.pk, "queries") for member in secondaries]
    )
