import os

import pytest

from insights.logs import files, rotation
from insights.logs.filters import Filter
from insights.logs.pages import LogRange, read_page
from insights.logs.privacy import Audience
from insights.logs.rotation import keep_bounded
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.mongod import Mongod
from tests.support.logs import ME, Server, append, archive, line
from tests.support.waiting import until

MOST = 50_000


@pytest.fixture
def down(home):
    return Mongod(home, "down", ME)


def tend(mongod):
    keep_bounded(mongod, Endpoint(""), MOST)


def run_and_crash(mongod, number, lines=100):
    mongod.log.parent.mkdir(parents=True, exist_ok=True)
    (mongod.folder / "log.offset").write_text(str(mongod.log_size))
    append(mongod.log, *(line(f"run {number} line {n}") for n in range(lines)))
    append(mongod.log, line(f"crash {number}", severity="F"))


def read(mongod, **stretch):
    return read_page(mongod.log, LogRange(oldest_first=True, limit=10**6, **stretch), Filter(), Audience())


def on_disk(mongod):
    return sum(path.stat().st_size for path in mongod.log.parent.iterdir())


def test_a_crash_loop_stays_bounded_and_keeps_its_last_words(down, time_machine):
    end = ""
    for number in range(30):
        time_machine.move_to(1_800_000_000 + 60 * number)
        run_and_crash(down, number, lines=30)
        news = read(down, after=end)
        assert (len(news.lines), f"run {number} line 0" in news.lines[0][1]) == (31, True)
        end = news.end
        tend(down)
        assert down.last_error().startswith(f"crash {number} ")
        assert on_disk(down) <= MOST
    kept = [text for _, text in read(down).lines]
    assert len(kept) == len(set(kept)) > 200


def test_of_a_log_that_was_never_rotated_the_end_is_kept(down, monkeypatch):
    monkeypatch.setattr(rotation, "LOG_TAIL_BYTES", 2000)
    run_and_crash(down, 0, lines=5000)
    written = down.log.read_text()
    tend(down)
    kept = "".join(f"{text}\n" for _, text in read(down).lines)
    assert written.endswith(f"\n{kept}")
    assert MOST * 0.75 < len(kept) == on_disk(down) <= MOST
    assert down.last_error().startswith("crash 0")


def test_a_member_that_is_being_started_is_left_alone(down):
    run_and_crash(down, 0, lines=200)
    with down.lock():
        tend(down)
    assert list(files.archives_of(down.log)) == []


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_what_a_link_leads_to_is_neither_cut_nor_copied(down, tmp_path, link):
    elsewhere, text = tmp_path / "elsewhere", line("not the member's") * 1000
    elsewhere.write_text(text)
    down.log.parent.mkdir(parents=True)
    for path in (archive(down.log), down.log):
        link(elsewhere, path)
    tend(down)
    assert (elsewhere.read_text(), read(down).lines) == (text, [])


def test_last_words_are_found_after_a_rotation_that_came_late(down):
    run_and_crash(down, 0, lines=3)
    (down.folder / "log.offset").write_text(str(MOST))
    tend(down)
    assert down.last_error().startswith("crash 0")


def check_rotation(server, endpoint, only_reopens=False):
    """The log of its start is over the limit."""
    earlier = read(server.mongod)
    keep_bounded(server.mongod, endpoint, 5 * (server.mongod.log_size - 1), only_reopens)
    server.command(ping=1, comment="afterwards")
    server.command(create=f"made_{os.urandom(4).hex()}")
    assert len(list(files.archives_of(server.mongod.log))) == 1
    assert "made_" in server.mongod.log_since_start()
    assert read(server.mongod).lines[: len(earlier.lines)] == earlier.lines
    assert any("made_" in text for _, text in read(server.mongod, after=earlier.end).lines)


@pytest.mark.real
def test_a_running_member_rotates_and_is_still_heard(home):
    with Server(home.root) as server:
        server.kill()
        # So that this run does not begin at the start of the file.
        server.start()
        check_rotation(server, server.endpoint)


@pytest.mark.real
@pytest.mark.slow
@pytest.mark.parametrize("version", ["6.0.16", "7.0.34", "8.0.23", "8.3.7"])
def test_a_member_that_refuses_the_command_is_signalled(home, monkeypatch, version):
    monkeypatch.setattr(rotation, "TAKES_SIGNALS_AFTER_SECONDS", 0)
    monkeypatch.setattr(rotation, "ANSWER_SECONDS", 30)
    with Server(home.root, version) as server:
        until(lambda: server.command(ping=1))
        check_rotation(server, Endpoint(server.address))


@pytest.mark.real
@pytest.mark.slow
def test_a_member_that_only_reopens_its_log_is_rotated_too(home):
    with Server(home.root, options={"systemLog.logRotate": "reopen"}) as server:
        # Refused for want of a login, and too young for the signal.
        keep_bounded(server.mongod, Endpoint(server.address), 5 * (server.mongod.log_size - 1), True)
        assert list(server.mongod.log.parent.iterdir()) == [server.mongod.log]
        check_rotation(server, server.endpoint, only_reopens=True)
