import pytest

from provisioning.engine import dispatch
from tests.support.rows.hosts import make_agent, make_control


@pytest.fixture
def agents(db):
    """Three, in three zones, beside a control plane on loopback."""
    make_control()
    return [make_agent(number, zone=zone, capacity_mb=4096) for number, zone in enumerate("abc", 1)]


@pytest.fixture
def sent(monkeypatch):
    """The (task, queue) of every message."""
    messages = []
    monkeypatch.setattr(dispatch, "send", lambda task, queue, *_, **__: messages.append((task, queue)))
    return messages
