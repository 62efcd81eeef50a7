"""Slow clients and slow work against a real `changeover up`, with no proxy."""

import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest

from controlplane.http_server import MAX_CONNECTIONS
from controlplane.pool import RESERVED, TURNS
from controlplane.webserver import threads
from tests.support import crowds
from tests.support.crowds import SLOW_CLIENTS, query, repeating, slow_clients
from tests.support.databases import Hosted
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = pytest.mark.real

# Well below the time for which any load here would hold a thread.
PROMPT_SECONDS = 4


def promptly(call):
    began = time.monotonic()
    result = call()
    print(f"    {(seconds := time.monotonic() - began):.2f} s")
    assert seconds < PROMPT_SECONDS
    return result


def test_slow_clients_of_every_kind_hold_up_nobody(stack):
    api = stack.api
    with ExitStack() as load:
        for first, again in SLOW_CLIENTS.values():
            load.enter_context(slow_clients(stack.port, threads + 6, first, again))
        assert promptly(stack.health)["web"]
        assert promptly(lambda: api.get("databases/")).status_code == 200
        assert promptly(stack.browser).get("/").status_code == 200


def test_a_static_file_is_sent_whole_because_a_range_would_need_a_thread(stack):
    answer = stack.api.get(stack.url + crowds.LARGE_FILE, headers={"Range": "bytes=1-"})
    assert answer.status_code == 200
    assert len(answer.content) > 2**20


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_the_limit_gets_the_documented_refusal(stack, chunked):
    body = b'{"name": "%s"}' % (b"x" * 5 * 2**20)
    headers = {"Content-Type": "application/json"}
    answer = stack.api.post("databases/", content=iter([body]) if chunked else body, headers=headers)
    assert (answer.status_code, answer.json()["code"]) == (413, "body_too_large")


@pytest.fixture(scope="module")
def own():
    with Stack() as stack:
        yield stack


@pytest.fixture(scope="module")
def teams(own):
    return crowds.new_teams(own, 6)


def assert_bystanders_are_served(own, teams):
    for name, call in crowds.bystanders(own, teams[-1]).items():
        print(f"  {name}")
        promptly(call)


@pytest.mark.slow
@pytest.mark.xdist_group("busy_web")
def test_more_sockets_than_the_limit_lock_nobody_out(own, teams):
    with slow_clients(own.port, MAX_CONNECTIONS + 300, *SLOW_CLIENTS["trickle a header"]):
        until(lambda: own.health(), timeout=30)
        assert_bystanders_are_served(own, teams)


@pytest.mark.slow
@pytest.mark.xdist_group("busy_web")
def test_surplus_queries_are_refused_and_a_team_without_any_gets_its_turn(own, teams):
    calls = [partial(query, team, 9) for team in teams[:5] for _ in range(8)]
    with ThreadPoolExecutor(len(calls)) as pool:
        asked = [pool.submit(call) for call in calls]
        most_served = TURNS - RESERVED + 3
        until(lambda: sum(one.done() for one in asked) >= len(calls) - most_served, PROMPT_SECONDS)
        assert_bystanders_are_served(own, teams)
        assert promptly(partial(query, teams[-1])).status_code == 200
    answers = [one.result() for one in asked]
    refused = [answer for answer in answers if answer.status_code == 429]
    assert {(r.json()["code"], r.headers["Retry-After"]) for r in refused} == {("console_busy", "5")}
    served = [answer for answer in answers if answer not in refused]
    assert len({answer.url for answer in served}) == 5
    assert min(answer.elapsed.total_seconds() for answer in served) >= 9
    assert query(teams[0]).status_code == 200


@pytest.mark.slow
@pytest.mark.xdist_group("busy_web")
def test_unread_downloads_hold_up_nobody_and_end_with_their_clients(own, teams):
    path = crowds.large_download(team := teams[0])
    with slow_clients(own.port, 200, crowds.head_as(team, path)) as clients:
        statuses = sorted(client.recv(12)[-3:] for client in clients)
        assert statuses == [b"200"] * 3 + [b"429"] * 197
        assert_bystanders_are_served(own, teams)
    whole = until(lambda: (answer := team.api.get(own.url + path)).is_success and answer, interval=1)
    assert len(whole.content) == int(whole.headers["Content-Length"]) > 40 * 2**20


@pytest.mark.slow
@pytest.mark.xdist_group("busy_web")
def test_no_route_to_a_hung_member_holds_up_anybody(own, teams):
    hung = crowds.with_one_document(Hosted.create(own, api=teams[0].api))
    api, database = hung.api, f"databases/{hung.id}"
    calls = {
        "query": partial(query, hung),
        "indexes": partial(api.get, f"{database}/indexes/"),
        "profiler": partial(api.put, f"{database}/profiler/", json={"enabled": True}),
        "activity": partial(api.get, f"{database}/running-operations/"),
        "users": lambda: api.post(
            f"{database}/users/", json={"name": f"u{uuid.uuid4().hex[:8]}", "rights": "read"}
        ),
        "dry run": partial(hung.post, "change-version", version=crowds.NEW, dry_run=True),
        "new member": partial(hung.post, "members", dry_run=True),
        # Last, since a request that would stand in line behind it asks no member.
        "restart": partial(hung.post, "restart"),
    }
    processes = [server.process for server in hung.servers]
    for process in processes:
        process.send(signal.SIGSTOP)
    try:
        for name, call in calls.items():
            print(name)
            with repeating([call] * (threads + 6)) as answers:
                until(lambda: answers, PROMPT_SECONDS)
                assert_bystanders_are_served(own, teams)
            statuses = {status for status, _ in answers}
            assert 429 in statuses, (name, answers)
            assert max(statuses) < 500, (name, answers)
    finally:
        for process in processes:
            process.send(signal.SIGCONT)
