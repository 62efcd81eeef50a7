"""What monitoring costs for each member of a seeded fleet, in processor time.

Far members are simulated behind `connected`, the seam between the sampler and pymongo: each gives the
answers that a real member gave. All that follows is real, PostgreSQL's own time included. What pymongo
spends on a real member's questions is measured apart, and added.
"""

import time
from contextlib import contextmanager
from unittest.mock import patch

import bson
import psutil
from bson.raw_bson import DEFAULT_RAW_BSON_OPTIONS
from django.conf import settings
from django.db import connection
from django.test import override_settings

from alerts import conditions
from benchmarks.fleet_rows import keep_fresh
from insights.history.rollup import roll_up
from insights.history.tiers import MINUTES
from insights.models import Point, Series
from insights.sampling import status
from insights.sampling.probe import Probe
from insights.sampling.recorder import record
from insights.sampling.sampler import Sampler
from insights.sampling.targets import Fleet
from provisioning.models import Host, Member

HOSTS_SAMPLED, ROUNDS, REAL_QUESTIONS = 10, 5, 300


class Recording:
    """Stands in for a client."""

    def __init__(self, real_admin):
        self.admin, request = self, status.trimmed_request(real_admin.command(dict(status.FULL_REQUEST)))
        questions = {"serverStatus": dict(request), "replSetGetStatus": "replSetGetStatus"}
        began = time.process_time()
        for _ in range(REAL_QUESTIONS):
            self._answers = {name: self._raw(real_admin, question) for name, question in questions.items()}
        self.pymongo_seconds = (time.process_time() - began) / REAL_QUESTIONS
        self._answers["replSetGetConfig"] = self._raw(real_admin, "replSetGetConfig")

    @staticmethod
    def _raw(admin, question):
        return admin.command(question, codec_options=DEFAULT_RAW_BSON_OPTIONS).raw

    def command(self, question, codec_options=None):
        name = question if isinstance(question, str) else next(iter(question))
        return bson.decode(self._answers[name], codec_options)

    @contextmanager
    def connected(self, *_):
        yield self


@contextmanager
def counted(spent, name):
    """Adds this process's time and that of its PostgreSQL backend."""
    connection.ensure_connection()
    backend = psutil.Process(connection.connection.info.backend_pid)
    began = time.process_time() + sum(backend.cpu_times()[:2])
    yield
    spent[name] = spent.get(name, 0) + time.process_time() + sum(backend.cpu_times()[:2]) - began


def sample(host, spent):
    """Returns how many samples it took."""
    sampler = Sampler()
    with override_settings(HOST_ID=host):
        for _ in range(ROUNDS):
            with counted(spent, "sampling"):
                sampler.begin_round(Fleet(watched=False).targets())
                sampler.wait_until_idle()
                record(samples := sampler.finished())
            if troubled := [one.reading.error for one in samples if one.reading.trouble]:
                raise SystemExit(f"A simulated member was not read: {troubled[0]}")
    sampler.close()
    return ROUNDS * len(samples)


def measure(recording):
    """Milliseconds for one member in one sampling period, and the cores that the fleet needs."""
    spent, members = {}, Member.objects.count()
    keep_fresh()
    with counted(spent, "alerts"):
        conditions.evaluate()
    # The oldest, so that the database whose pages are timed keeps its seeded figures at every size.
    hosts = Host.objects.filter(name__startswith="far-").order_by("pk")[:HOSTS_SAMPLED]
    with (
        patch("insights.sampling.probe.connected", recording.connected),
        patch.object(Probe, "survey_is_due", False),
    ):
        samples = sum(sample(host.pk, spent) for host in hosts)
    # A full period of samples for every member, as the roll-up would find it.
    period = MINUTES.start_of(time.time()) - 2 * MINUTES.step
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO insights_point (series_id, step, at, figures) SELECT id, 0, at, %s "
            "FROM provisioning_member, generate_series(%s::bigint, %s, %s) at ON CONFLICT DO NOTHING",
            [Point.objects.latest("at").figures, period, period + MINUTES.step - 1, 10],
        )
    Series.objects.update(rolled_up_to=period)
    with counted(spent, "roll-up"):
        roll_up(period + MINUTES.step + 61)
    each = {
        "pymongo": recording.pymongo_seconds,
        "sampling": spent["sampling"] / samples,
        "roll-up": spent["roll-up"] / members * settings.SAMPLE_SECONDS / MINUTES.step,
    }
    return {
        "members": members,
        "ms": {name: 1000 * seconds for name, seconds in each.items()},
        "per_core_second": 1 / sum(each.values()),
        "cores": members * sum(each.values()) / settings.SAMPLE_SECONDS,
        "alert_pass_seconds": spent["alerts"],
    }
