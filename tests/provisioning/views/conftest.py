import pytest
from django.conf import settings

from provisioning.models import Host
from provisioning.rules.checks import Check, Result
from provisioning.rules.observation import MemberRole, MemberView, Observation
from provisioning.services import previews
from provisioning.workflows import members
from tests.provisioning.views.rows import make_database


@pytest.fixture
def database(team):
    return make_database(team)


@pytest.fixture
def host(db):
    return Host.objects.create(id=settings.HOST_ID, name="here")


@pytest.fixture
def rows_answer(monkeypatch):
    """The members say what their rows say. tests/browser puts the same pages before real servers."""

    def observe(deployment, thorough=False, part=""):
        views = [
            MemberView(
                m.address,
                MemberRole(m.role),
                m.seat,
                True,
                m.version,
                *[m.spec.stamp] * 2,
                fcv=deployment.fcv,
            )
            for m in deployment.members.all()
        ]
        return Observation(tuple(views))

    host_checks = [Check(name, Result.PASSED, "Fine.") for name in ("binary", "trial_start", "disk")]
    monkeypatch.setattr(members, "observe", observe)
    monkeypatch.setattr(previews.hosts, "hosts_of", lambda deployment: [None])
    monkeypatch.setattr(previews.hosts, "is_installed", lambda version: True)
    monkeypatch.setattr(previews, "_ask", lambda *_: host_checks)
