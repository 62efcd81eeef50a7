import pytest

from tests.support.advice.live import Routes, application, fill


@pytest.fixture(autouse=True)
def no_messages(monkeypatch):
    """There is no Redis. The tests do the workers' part, and tests/insights/advice/test_stack.py has them."""
    sent = []
    monkeypatch.setattr("provisioning.engine.dispatch.send", lambda *message, **_: sent.append(message))
    return sent


@pytest.fixture
def routes(api_as, member, live_database):
    return Routes(api_as(member), live_database)


@pytest.fixture
def app(lone_server, live_database, live_data):
    """The application's view of a database with 600 orders."""
    fill(live_data.orders)
    with application(lone_server, live_database) as client:
        yield client[live_database.namespace]
