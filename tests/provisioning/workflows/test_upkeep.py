import signal
from itertools import pairwise

import pytest

from provisioning.workflows.upkeep import back_off
from tests.support.databases import STARTING
from tests.support.sabotage import sabotaged
from tests.support.waiting import until


def test_the_back_off_doubles_up_to_five_minutes():
    assert [back_off(restarts).total_seconds() for restarts in (0, 1, 2, 3, 9, 10**6)] == [
        0,
        2,
        4,
        8,
        300,
        300,
    ]


@pytest.mark.real
def test_a_member_that_crashes_is_started_again_with_back_off_and_one_that_hangs_is_left(host, stack):
    hosted = host()
    crashing, hung = hosted.secondaries
    frozen = hung.process
    frozen.send(signal.SIGSTOP)
    with sabotaged("7.0.34", [crashing], "exits"):
        crashing.kill()
        until(lambda: len(crashing.logged(STARTING)) == 4)
    assert hung.process == frozen
    frozen.send(signal.SIGCONT)
    hosted.await_healthy()

    starts = [at for at, _ in crashing.logged(STARTING)][1:]
    # The third wait is 8 s, less however much longer one start took than the next.
    assert [later - earlier for earlier, later in pairwise(starts)][2] > 6
    events = stack.api.get("events/", params={"database": hosted.id, "kind": "member.restarted"}).json()
    assert [crashing.address in event["message"] for event in events["results"]] == [True]
