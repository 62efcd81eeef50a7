import os
import random
import tracemalloc

import pytest

from insights.logs import files, pages
from insights.logs.filters import Filter
from insights.logs.pages import LogRange, read_page
from insights.logs.privacy import Audience
from tests.support.logs import append, archive, line


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").mkdir()
    return tmp_path / "log" / "mongod.log"


def read(log, **stretch):
    return read_page(log, LogRange(**stretch), Filter(), Audience())


def texts(page):
    return [text for _, text in page.lines]


def walk(log, oldest_first, limit):
    found, onwards = [], {}
    for _ in range(10_000):
        page = read(log, oldest_first=oldest_first, limit=limit, **onwards)
        found += texts(page)
        if not page.rest:
            return found
        onwards = {"after" if oldest_first else "before": page.rest}
    raise AssertionError("The pages never end.")


@pytest.mark.parametrize("seed", range(20))
def test_pages_give_every_whole_line_once_in_either_direction(log, monkeypatch, seed):
    chance, expected = random.Random(seed), []
    monkeypatch.setattr(files, "MAX_LINE_BYTES", 300)
    monkeypatch.setattr(pages, "SEARCH_SECONDS", chance.choice([-1, 60]))
    monkeypatch.setattr(pages, "MAX_PAGE_CHARACTERS", chance.choice([1, 500, 10**6]))
    for number, path in enumerate([*(archive(log, n) for n in range(chance.randrange(4))), log]):
        lengths = [chance.choice([0, 20, 150, 280, 400, 1000]) for _ in range(chance.randrange(25))]
        written = [f"{number} {n} {'x' * length}".strip() for n, length in enumerate(lengths)]
        append(path, *(f"{text}\n" for text in written), chance.choice(["", "half a li"]))
        expected += [text for text in written if len(text) < 300]
    limit = chance.choice([1, 3, 100])
    assert walk(log, True, limit) == expected
    assert walk(log, False, limit) == expected[::-1]


def test_following_goes_on_across_a_rotation_and_a_half_written_line(log):
    append(log, "one\n", "tw")
    first = read(log)
    append(log, "o\n")
    log.rename(archive(log))
    append(log, "three\n")
    assert texts(first) == ["one"]
    assert texts(read(log, after=first.end, oldest_first=True)) == ["two", "three"]


def test_a_position_in_a_file_that_is_gone_lies_before_all_that_is_left(log):
    append(log, "one\n")
    gone = read(log).end
    log.write_text("two\n")
    assert (texts(read(log, after=gone)), texts(read(log, before=gone))) == (["two"], [])


def test_a_position_inside_a_line_gives_no_part_of_it(log):
    append(log, "one\n", "two\n", "three\n")
    inside = f"{read(log).end.partition('-')[0]}-5"
    assert texts(read(log, after=inside, oldest_first=True)) == ["three"]
    assert texts(read(log, before=inside)) == ["one"]


@pytest.mark.parametrize(
    "plant",
    [os.symlink, os.link, lambda _, path: os.mkfifo(path), lambda _, path: path.mkdir()],
    ids=["symbolic link", "hard link", "pipe", "folder"],
)
def test_only_plain_files_of_the_folder_are_read(log, tmp_path, plant):
    append(tmp_path / "elsewhere", "not the member's\n")
    append(archive(log, 0), "its own\n")
    for path in (archive(log, 1), log):
        plant(tmp_path / "elsewhere", path)
    assert texts(read(log)) == ["its own"]


def test_a_linked_folder_is_not_entered(log, tmp_path):
    append(log, "not the member's\n")
    (tmp_path / "link").symlink_to(log.parent)
    assert texts(read(tmp_path / "link" / log.name)) == []


@pytest.mark.parametrize("oldest_first", [True, False])
def test_memory_stays_flat_in_a_huge_file_without_line_ends(log, oldest_first):
    append(log, line("first"))
    os.truncate(log, 100 * 2**20)
    append(log, "\n", line("last"))
    tracemalloc.start()
    try:
        found, (_, peak) = walk(log, oldest_first, 100), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(found) == 2
    assert peak < 3 * 2**20
