import math
import random
import sqlite3
import struct
from statistics import fmean

import pytest
from django.db import connection

from insights.history.figures import MEMBER_FIGURES, Summary
from insights.history.query import Grid, on_grid, points_since
from insights.history.rollup import roll_up
from insights.history.tiers import DAY, DAYS, HOUR, HOURS, MINUTES, RAW, TIERS
from insights.models import Point, Series, Watch
from provisioning.models import Deployment
from tests.support import past_samples
from tests.support.monitoring import make_database

MIDNIGHT = 20_000 * DAY
CONNECTIONS = MEMBER_FIGURES.index("connections")


@pytest.fixture
def first(shop):
    return shop.deployment.members.first()


def whole(member, tier):
    """The mean, peak and count of connections, over all that a chart of this tier reads."""
    summary = Summary.of([point for _, point in points_since(Series.objects.get(id=member.id), tier, 0)])
    return summary.means[CONNECTIONS], summary.peaks[CONNECTIONS], summary.counts[CONNECTIONS]


@pytest.mark.parametrize("seed", range(3))
def test_every_tier_counts_every_sample_once_whenever_tidying_runs(first, seed):
    chance, now, values = random.Random(seed), MIDNIGHT - 5 * HOUR, []
    while now < MIDNIGHT + 12 * HOUR:
        moments = range(now, now + chance.choice([30, 200, 900]), 10)
        drawn = {moment: chance.choice([None, chance.randrange(1000)]) for moment in moments}
        past_samples.live_through(first, moments, connections=drawn.get)
        values += [value for value in drawn.values() if value is not None]
        now = moments[-1] + chance.choice([10, 10, HOUR, 3 * HOUR])
        for _ in range(chance.randrange(3)):
            roll_up(now)
    for tier in (MINUTES, HOURS, DAYS):
        assert whole(first, tier) == pytest.approx((fmean(values), max(values), len(values)), rel=1e-5)


def test_samples_are_rolled_up_before_they_expire_however_long_the_control_plane_was_off(first):
    past_samples.live_through(
        first, [MIDNIGHT, MIDNIGHT + 10], connections={MIDNIGHT: 10, MIDNIGHT + 10: 30}.get
    )
    roll_up(MIDNIGHT + 100 * DAY)
    assert list(Point.objects.values_list("step", "at")) == [(DAY, MIDNIGHT)]
    assert whole(first, DAYS) == (20, 30, 2)


def most_points(sample_seconds):
    """That one series holds after a tidy, however old it is."""
    return sum(math.ceil(tier.keep / (tier.step or max(1, sample_seconds))) + 1 for tier in TIERS)


@pytest.mark.slow
def test_a_full_history_grows_no_further(shop, first):
    shop.deployment.members.exclude(pk=first.pk).delete()
    past_samples.fill_every_tier(shop, MIDNIGHT)
    for now in range(MIDNIGHT, MIDNIGHT + 26 * HOUR, 13 * HOUR):
        past_samples.live_through(first, range(now, now + 13 * HOUR, 10), connections=1)
        roll_up(now + 13 * HOUR)
        assert 0.99 * most_points(10) <= Point.objects.filter(series=first.id).count() <= most_points(10)
    roll_up(MIDNIGHT + 370 * DAY)
    assert not Point.objects.exists()


def test_the_bound_is_what_the_docs_say(shop, first):
    past_samples.fill_every_tier(shop, MIDNIGHT)
    past_samples.live_through(first, range(MIDNIGHT, MIDNIGHT + HOUR, 10), connections=1)
    roll_up(MIDNIGHT + HOUR)
    assert 0.99 * 2585 <= Point.objects.filter(series=first.id).count() <= 2585
    assert most_points(10) == 2585
    each = {"sqlite": 1.0e6, "postgresql": 1.1e6}[connection.vendor]
    allowed = shop.deployment.members.count() * each + 0.3e6
    assert bytes_of_points() <= allowed


def bytes_of_points():
    """In a fresh copy, so that the pages of the table and its index can be counted."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("CREATE TABLE copy (LIKE insights_point INCLUDING ALL)")
            cursor.execute("INSERT INTO copy SELECT * FROM insights_point ORDER BY at")
            cursor.execute("SELECT pg_total_relation_size('copy')")
            return cursor.fetchone()[0]
        copy = sqlite3.connect(":memory:")
        cursor.execute("SELECT sql FROM sqlite_master WHERE tbl_name = 'insights_point' AND sql IS NOT NULL")
        copy.executescript(";".join(sql for (sql,) in cursor.fetchall()))
        cursor.execute("SELECT series_id, step, at, figures FROM insights_point ORDER BY at")
        copy.executemany(
            "INSERT INTO insights_point (series_id, step, at, figures) VALUES (?, ?, ?, ?)", cursor.fetchall()
        )
    return copy.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[
        0
    ]


def test_the_history_and_the_login_go_with_their_subject(team, shop, first):
    watched = make_database(team, "watched")
    Watch.objects.create(deployment=watched.deployment, login="{}")
    for database in (shop, watched):
        past_samples.measure(database, [MIDNIGHT], lambda _: past_samples.GB)
        for member in database.deployment.members.all():
            past_samples.live_through(member, [MIDNIGHT])
    shop.deployment.members.exclude(pk=first.pk).delete()
    Deployment.objects.filter(pk=watched.deployment_id).update(state="deleted")
    roll_up(MIDNIGHT)
    assert set(Point.objects.values_list("series", flat=True)) == {first.id, shop.deployment_id}
    assert not Watch.objects.exists()


def test_points_from_before_a_figure_was_added_combine_with_later_ones():
    old, new = (
        Summary.unpack(RAW.step, struct.pack("<f", 2)),
        Summary.unpack(RAW.step, struct.pack("<2f", 4, 7)),
    )
    assert Summary.of([old, new]) == Summary((3, 7), (4, 7), (2, 1))
    assert (old.knows(1), new.knows(1)) == (False, True)


def test_drift_against_the_grid_is_no_gap_and_an_outage_is():
    point = Summary([1], [1], [1])
    slots = on_grid([(9, point), (20, point), (90, point)], Grid(0, 10, 10), bridge=45)
    assert [slot is not None for slot in slots] == [True] * 3 + [False] * 6 + [True]
