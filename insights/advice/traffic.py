"""What the samples say of a database's memory and of where its reads go."""

import time
from uuid import UUID

from insights.advice.rules.notes import Traffic
from insights.history.figures import MEMBER_FIGURES
from insights.history.query import summaries_since
from insights.latest import latest_readings
from provisioning.domain.observation import MemberRole
from provisioning.models import Database

RECENT_SECONDS = 300


def cache_bytes(database: Database) -> int | None:
    reading = latest_readings([database.deployment_id]).get(database.deployment_id)
    members = reading.members if reading else ()
    return min((member.cache_size for member in members if member.cache_size), default=None)


def traffic_of(database: Database) -> Traffic | None:
    """Return the mean traffic of the last minutes.

    A sandbox has none: the samples count its neighbours too.
    """
    readable = [member for member in database.deployment.members.all() if member.conf.serves_clients]
    primary = next((member for member in readable if member.role == MemberRole.PRIMARY), None)
    secondaries = [member for member in readable if member.role == MemberRole.SECONDARY]
    if database.is_sandbox or not (primary and secondaries):
        return None
    recent = summaries_since((member.pk for member in readable), time.time() - RECENT_SECONDS)

    def mean(member_id: UUID, *names: str) -> float:
        summary, places = recent.get(member_id), map(MEMBER_FIGURES.index, names)
        return sum(summary.means[place] for place in places if summary and summary.knows(place))

    writes = mean(primary.pk, "inserts", "updates", "deletes")
    return Traffic(
        mean(primary.pk, "queries"), writes, [mean(member.pk, "queries") for member in secondaries]
    )
