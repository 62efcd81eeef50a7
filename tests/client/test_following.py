"""What the command line shows and how it exits, as an operation goes through scripted states."""

import json
import os
import pty
import signal
import termios
from contextlib import suppress

import pytest

from changeover_client.cli import run
from tests.support.command_line import CommandLine
from tests.support.scripted_api import HANG_UP, scripted_api

ID = "0b9f6a52-6f0e-4d0b-8a43-5a1f3f0c2d11"
BEGAN, ENDED = "2027-01-02T10:00:00Z", "2027-01-02T10:00:02.5Z"


def step(title, state="running", detail=""):
    ended = None if state == "running" else ENDED
    return {"title": title, "state": state, "detail": detail, "started_at": BEGAN, "finished_at": ended}


def operation(state="running", *steps, **fields):
    plain = {"id": ID, "title": "Change shop", "reason": "", "checks": [], "is_rolling_back": False}
    return plain | dict.fromkeys(("awaiting", "impact", "result")) | {"state": state, "steps": steps} | fields


@pytest.fixture
def follow(monkeypatch, capsys, pauses):
    monkeypatch.setenv("CHANGEOVER_TOKEN", "token")

    def follow(*answers, options=(), action="follow"):
        with scripted_api(*answers) as api:
            code = run(["operations", action, ID, "--url", api.origin, *options])
        return code, *capsys.readouterr()

    return follow


def test_a_log_gets_each_step_once_through_an_outage(follow):
    first, second = operation("running", step("One")), operation("running", step("One", "done"), step("Two"))
    last = operation("succeeded", step("One", "done"), step("Two", "done"), step("Three", "done"))
    code, out, err = follow(first, first, HANG_UP, HANG_UP, second, second, last)
    assert (code, out) == (0, "Change shop: succeeded.\n")
    title, one, outage, *rest = err.splitlines()
    assert (title, one, rest) == (f"Change shop (operation {ID})", "  One", ["  Two", "  Three"])
    assert outage.endswith("Trying again.")


def test_a_count_that_keeps_rising_gets_a_line_every_ten_seconds(follow, pauses):
    counting = [operation(reason=f"Copied {number}") for number in range(50)]
    *_, err = follow(*counting, operation("succeeded"))
    assert err.count("Copied") == 1 + sum(pauses) // 10 > 1


def test_a_log_gets_the_share_done_and_the_time_left(follow):
    estimate = {"fraction": 0.4, "seconds_left": 21, "basis": "estimated", "text": "About 20 s left"}
    *_, err = follow(operation(reason="Waiting: db1 is starting", estimate=estimate), operation("succeeded"))
    assert "  40% done. About 20 s left. Waiting: db1 is starting" in err.splitlines()


def test_a_rollback_shows_its_cause_and_fails(follow):
    failed = step("Start", "failed", "It exited with 62.")
    going_back = operation("running", failed, is_rolling_back=True)
    code, out, err = follow(
        operation("running", step("Start")), going_back, operation("rolled_back", failed, reason="No.")
    )
    assert (code, out) == (1, "Change shop: rolled back. No.\n")
    assert err.splitlines()[1:] == ["  Start", "  failed  Start (2.5 s): It exited with 62.", "Rolling back."]


@pytest.mark.parametrize(
    ("state", "advice"),
    [
        (operation(awaiting="cut_over"), f"changeoverctl cut-over {ID}"),
        (operation(awaiting="go_ahead_anyway"), f"changeoverctl operations approve {ID} go_ahead_anyway"),
        (operation("paused"), f"changeoverctl operations resume {ID}"),
    ],
)
def test_the_wait_ends_with_what_a_person_has_to_do(follow, state, advice):
    code, out, err = follow(operation(), state, operation("succeeded"), options=["--json", "--quiet"])
    assert (code, json.loads(out)["awaiting"], err.splitlines()[0].endswith(advice)) == (
        7,
        state["awaiting"],
        True,
    )
    assert follow(operation(), state, operation("succeeded"), options=["--keep-waiting"])[0] == 0


def test_a_timeout_or_a_lost_server_says_how_to_follow_it_again(follow, pauses):
    code, _, err = follow(operation(), options=["--timeout", "3s"])
    assert (code, sum(pauses), err.endswith(f"operations follow {ID}\n")) == (8, 3, True)
    code, out, err = follow(operation(), HANG_UP, options=["--timeout", "7", "--json"])
    assert sum(pauses) == 10
    assert (code, json.loads(out)["code"], err.endswith(f"operations follow {ID}\n")) == (
        6,
        "unreachable",
        True,
    )


@pytest.mark.parametrize(
    ("action", "ending", "code"),
    [
        ("cancel", "rolled_back", 0),
        ("cancel", "cancelled", 0),
        ("cancel", "succeeded", 1),
        ("pause", "paused", 0),
        ("follow", "cancelled", 1),
    ],
)
def test_success_is_the_state_that_was_asked_for(follow, action, ending, code):
    assert follow(operation(), operation(), operation(), operation(ending), action=action)[0] == code


def test_a_terminal_gets_one_live_line_that_fits_and_ctrl_c_leaves_the_operation_alone():
    busy = operation("running", step("One", "done"), step("Two \x1b[2J"), reason="注文" * 40)
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 40))
    with scripted_api(busy) as api:
        command_line = CommandLine(api.origin, "token")
        command_line.env["TERM"] = "xterm"
        with command_line.start("operations", "follow", ID, stderr=terminal) as process:
            os.close(terminal)
            shown = b""
            while shown.count(b"Two") < 2:
                shown += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            with suppress(OSError):
                while more := os.read(screen, 4096):
                    shown += more
    os.close(screen)
    rows = [row.rpartition("\r\x1b[K")[2] for row in shown.decode().split("\r\n")]
    assert rows[1:] == [
        "  done    One (2.5 s)",
        f"It goes on. To follow it: changeoverctl operations follow {ID}",
        "",
    ]
    live = [part for part in shown.decode().split("\r\x1b[K") if "Two" in part]
    assert {len(part.encode("gbk")) for part in live} <= {38, 39}
    assert (process.returncode, b"\x1b[2J" in shown, {request.method for request in api.seen}) == (
        130,
        False,
        {"GET"},
    )
