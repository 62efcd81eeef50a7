from datetime import UTC, datetime

import pytest

from tests.support.campaigns.scene import Scene

MONDAY_NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)


@pytest.fixture
def scene(time_machine, operator, mailbox):
    time_machine.move_to(MONDAY_NOON)
    return Scene(operator, time_machine)


@pytest.fixture
def api(scene, api_as):
    return api_as(scene.operator)


@pytest.fixture
def refusals(mailbox):
    """Address -> what the mail server says to it. It takes every other."""
    replies = {}

    async def handle_RCPT(server, session, envelope, address, options):
        if address not in replies:
            envelope.rcpt_tos.append(address)
        return replies.get(address, "250 OK")

    mailbox.handle_RCPT = handle_RCPT
    return replies
