from contextlib import ExitStack

import pytest
from django.conf import settings

from provisioning.domain.checks import Check, Result
from provisioning.domain.observation import MemberRole, MemberView, Observation
from provisioning.models import Host
from provisioning.rolling import previews
from provisioning.runtime import members
from tests.fixtures.stack import BRISK
from tests.support.databases import Hosted, timeline
from tests.support.rows.pages import make_database
from tests.support.stack import Stack


@pytest.fixture
def host(stack):
    """Creates databases in the shared stack, and deletes them afterwards."""
    made = []
    with ExitStack() as cleanup:

        def create(*args, **fields):
            made.append(cleanup.enter_context(Hosted.create(stack, *args, **fields)))
            return made[-1]

        yield create
        # pytest shows this only for a test that failed.
        print(*(timeline(operation) for hosted in made for operation in hosted.operations[::-1]), sep="\n")
        print(stack.tail())


@pytest.fixture
def crashing():
    env = {"DJANGO_SETTINGS_MODULE": "tests.support.crash_points", "CHANGEOVER_LEASE_SECONDS": 1.5}
    with Stack(BRISK | env) as stack:
        yield stack


@pytest.fixture
def database(team):
    return make_database(team)


@pytest.fixture
def host_row(db):
    return Host.objects.create(id=settings.HOST_ID, name="here")


@pytest.fixture
def rows_answer(monkeypatch):
    """The members say what their rows say. tests/browser puts the same pages before real servers."""

    def observe(deployment, thorough=False, part=""):
        views = [
            MemberView(
                m.address,
                MemberRole(m.role),
                m.conf,
                True,
                m.version,
                *[m.spec.stamp] * 2,
                fcv=deployment.fcv,
            )
            for m in deployment.members.all()
        ]
        return Observation(tuple(views))

    host_checks = [Check(name, Result.PASSED, "Fine.") for name in previews.host_checks.NAMES]
    monkeypatch.setattr(members, "observe", observe)
    monkeypatch.setattr(previews.hosts, "hosts_of", lambda deployment: [None])
    monkeypatch.setattr(previews.hosts, "is_installed", lambda version: True)
    monkeypatch.setattr(previews, "_checks_on_host", lambda *_: host_checks)
