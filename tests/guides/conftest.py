import uuid

import pytest

from tests.support.alerts.live import live_stack
from tests.support.command_line import CommandLine
from tests.support.programs import link_programs


@pytest.fixture(scope="package")
def live():
    """Its own, since these tests add channels for the fleet and run a campaign."""
    with live_stack(
        before_start=lambda stack: link_programs(stack.home), CHANGEOVER_COPY_ALLOWED_NETWORKS="127.0.0.1/32"
    ) as running:
        yield running


@pytest.fixture
def email():
    """Of a new customer."""
    return f"{uuid.uuid4().hex}@example.com"


@pytest.fixture
def customers_shell(live, email):
    return CommandLine.of(live.stack, email).env


@pytest.fixture
def operators_shell(live):
    return CommandLine.of(live.stack, live.stack.login[0]).env
