"""The primary's charts, in a step that holds an election."""

import pytest
import time_machine

from insights.history.rollup import roll_up
from insights.history.tiers import DAY, HOUR
from tests.support import past_samples
from tests.support.monitoring import values_of

START = 20_000 * DAY + 12 * HOUR
ELECTION = START + 50 * 60 + 30


@pytest.mark.parametrize(("age", "span"), [(HOUR, "7d"), (3 * DAY, "7d"), (40 * DAY, "1y")])
@pytest.mark.parametrize("rolled_up", [False, True])
def test_a_step_holds_what_each_member_did_as_primary(shop, viewer, api_as, age, span, rolled_up):
    def live(member, leads):
        def figure(as_primary, as_secondary):
            return lambda moment: as_primary(moment) if leads(moment) else as_secondary

        past_samples.live_through(
            member,
            range(START, START + HOUR, 10),
            figure(lambda _: "primary", "secondary"),
            inserts=figure(lambda moment: 300 if moment == ELECTION + 10 else 22, 0),
            queries=figure(lambda _: 5, 900),
        )

    def shown(statistic):
        answer = api_as(viewer).get(route, {"range": span, "statistic": statistic}).json()
        lines = values_of(answer, "operations")
        return [[value for value in lines[label] if value is not None] for label in ("Inserts", "Queries")]

    route, (old, new) = f"/api/v1/databases/{shop.pk}/charts/", shop.deployment.members.all()
    with time_machine.travel(START + age, tick=False):
        live(old, lambda moment: moment < ELECTION)
        live(new, lambda moment: moment >= ELECTION)
        if rolled_up:
            roll_up(START + age)
        assert shown("peak") == [[300], [5]]
        assert shown("mean") == [[pytest.approx(22 + 278 / 360, abs=0.001)], [5]]
