from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provisioning.domain import limits, server_parameters
from provisioning.domain.limits import Restriction, SharedServer, Stop, Usage, sandbox_restriction
from provisioning.domain.pressure import Churn, Work, victims

SEEDED = settings(derandomize=True, database=None, deadline=None)
WITHIN = Usage(stored_bytes=100, collections=99, indexes=299, free_bytes=50)


@pytest.mark.parametrize(
    ("files", "killed_at_mb", "limit_mb"),
    [(100, 0, 2048), (100, 2048, 4096), (100, 4096, 8192), (100, 12_000, 16_000), (20_000, 0, 4024)],
)
def test_a_start_gets_room_for_its_files_and_twice_what_it_was_killed_at(files, killed_at_mb, limit_mb):
    assert limits.start_limit_mb(1024, files, killed_at_mb, host_mb=16_000) == pytest.approx(limit_mb, abs=1)


@SEEDED
@given(st.integers(512, 2**18), st.integers(1024, 2**20))
def test_files_and_connections_never_use_up_the_descriptors_or_the_memory(memory_mb, descriptors):
    files = limits.file_limit(memory_mb, descriptors)
    assert files > 0
    assert files + limits.connection_limit(memory_mb, descriptors) <= descriptors - 100
    assert files * limits.FILE_MB < memory_mb


@pytest.mark.parametrize(
    ("changes", "restriction"),
    [
        ({}, ""),
        ({"stored_bytes": 101}, "quota"),
        ({"file_bytes": 2**27}, "space"),
        ({"free_bytes": 49}, "disk"),
        ({"collections": 100}, "collections"),
        ({"indexes": 300}, "indexes"),
        ({"stored_bytes": 101, "collections": 100}, "quota"),
    ],
)
def test_the_strictest_limit_that_a_sandbox_has_reached_holds(changes, restriction):
    assert sandbox_restriction(replace(WITHIN, **changes), 100, SharedServer(0, 8000, 200, 50)) == restriction


@pytest.mark.parametrize(("files", "refused"), [(5999, []), (6000, [21]), (8000, [20, 21])])
def test_a_crowded_server_keeps_its_last_files_for_small_sandboxes(files, refused):
    server = SharedServer(files, 8000, places=200, reserve_bytes=0)
    assert [count for count in (20, 21) if server.has_no_room_for(Usage(0, count, count, 0))] == refused


def test_every_restriction_and_stop_says_what_the_application_sees():
    for restriction in set(Restriction) - {Restriction.NONE}:
        assert "error 13" in limits.explain(restriction, True, 2**29)
    assert all("(error " in stop.explanation or "closed" in stop.explanation for stop in Stop)


@pytest.mark.parametrize(
    ("sizes", "stopped_at"),
    [
        ([(200, 1), (400, 2.1), (512, 3.2)], None),
        ([(200, 0.4), (400, 0.8)], 400),
        ([(300, 1), (0, 2), (290, 3)], 290),
        ([(300, 1), (0, 2), (290, 12)], None),
    ],
    ids=["an import", "over 256 MB a second", "dropped and refilled", "refilled later"],
)
def test_only_a_writer_that_outruns_the_checkpoints_is_too_fast(sizes, stopped_at):
    churn = Churn(0)
    assert next((mb for mb, at in sizes if churn.is_too_fast(mb * 2**20, 2**29, at)), None) == stopped_at


def test_the_longer_half_of_the_busiest_databases_operations_is_ended():
    busy = [Work("busy", number, seconds=number) for number in range(1, 5)]
    others = [
        Work("other", 9, seconds=50),
        *(Work("quick", number, seconds=0.01) for number in range(10, 20)),
    ]
    assert [work.id for work in victims(busy + others)] == [4, 3]


def test_sorts_and_their_idle_cursors_go_before_anything_else():
    sorts = [Work("shop", 1, 5, is_blocking=True), Work("shop", 2, 9, "orders", is_blocking=True)]
    innocent = [Work("other", number, 60, "orders" if number > 5 else "") for number in range(3, 9)]
    assert [work.id for work in victims(innocent + sorts)] == [2]


def test_index_builds_and_plain_cursors_are_spared():
    assert victims([Work("shop", 1, 3600, is_index_build=True), Work("shop", 2, 60, "orders")]) == []


def test_temporary_files_are_blamed_only_on_sorts_and_groups():
    assert victims([Work("shop", 1, 30)], only_blocking=True) == []


def test_plain_reads_and_writes_are_never_ended():
    assert victims([Work("shop", 1, seconds=0.05)]) == []


@pytest.mark.parametrize(
    ("version", "kernel", "is_set"),
    [
        ("8.0.23", "6.1.0-30-amd64", True),
        ("8.3.7", "6.18.9", True),
        ("8.0.23", "6.19.0", False),
        ("8.0.23", "7.3.0", False),
        ("7.0.34", "6.1.0", False),
    ],
)
def test_per_cpu_caches_are_asked_for_only_where_the_server_starts_with_them(version, kernel, is_set):
    assert ("GLIBC_TUNABLES" in server_parameters.environment(version, kernel)) == is_set


def test_a_series_that_was_never_tested_gets_no_internal_parameter():
    assert not [
        name for name in server_parameters.server_options("9.0.1", 2048, True, 64_000) if "internal" in name
    ]
