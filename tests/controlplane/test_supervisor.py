import signal
import time

import psutil
import pytest

from controlplane import supervisor
from controlplane.supervisor import Child, pause_after
from tests.support.processes import is_alive
from tests.support.waiting import until


def test_only_a_part_that_keeps_ending_waits_and_never_for_long():
    assert [pause_after(ends) for ends in (0, 1, 2, 3, 4, 5, 6, 5000)] == [0, 0, 1, 2, 4, 8, 15, 15]


@pytest.mark.parametrize(
    ("command", "said"),
    [(["false"], "web ended with status 1"), (["/no/such/program"], "could not be started")],
)
def test_a_part_that_cannot_run_is_not_started_in_a_tight_loop(tmp_path, capsys, command, said):
    part = Child("web", command, tmp_path / "record")
    until(lambda: part.keep_running() or part.early_exits == 2, interval=0.01)
    assert part.process is None
    assert part.starts_at > time.monotonic()
    assert said in capsys.readouterr().out


def test_a_part_that_ignores_sigterm_is_killed_with_what_it_forked(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "GRACE_SECONDS", 0.05)
    part = Child("web", ["sh", "-c", "trap '' TERM; sleep 60 & wait"], tmp_path / "record")
    part.keep_running()
    process = part.process
    [child] = until(psutil.Process(process.pid).children, interval=0.01)
    supervisor.stop([part])
    assert process.returncode == -signal.SIGKILL
    until(lambda: not is_alive(child), timeout=10)
