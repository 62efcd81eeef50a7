from collections import defaultdict
from uuid import uuid4

import pytest
from django.db import transaction
from django.http import HttpResponse, StreamingHttpResponse
from hypothesis import given
from hypothesis import strategies as st
from pymongo.errors import ConnectionFailure

from controlplane import pool as turns
from controlplane.pool import (
    ACTIVITY,
    DOWNLOAD,
    QUERY,
    RESERVED,
    TURNS,
    RequestSlots,
    SlotMiddleware,
    take_slot,
)
from controlplane.refusals import Busy
from controlplane.webserver import threads
from provisioning.drivers import connections
from provisioning.drivers.unix_users import UnixUser
from provisioning.runtime import members
from tests.support.routes import METHODS, OF_ROWS, filled
from tests.support.sealing import seal

KINDS = [kind for kind in vars(turns).values() if isinstance(kind, turns.Kind)]
TEAM = uuid4()


def gets(pool, team, kind):
    try:
        pool.take(team, kind)
    except Busy:
        return False
    return True


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setattr(turns, "_turns", fresh := RequestSlots())
    return fresh


@given(
    st.lists(st.tuples(st.uuids() | st.none(), st.lists(st.sampled_from(KINDS), max_size=20)), max_size=30)
)
def test_threads_stay_free_whatever_teams_ask_for(wishes):
    pool = RequestSlots()
    taken = [kind for team, kinds in wishes for kind in kinds if gets(pool, team, kind)]
    assert len(taken) <= threads - 6
    assert all(taken.count(kind) <= kind.in_all for kind in KINDS)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.code)
def test_a_team_that_takes_all_it_can_leaves_every_kind_to_the_next(pool, kind):
    for wanted in [kind, *KINDS]:
        while gets(pool, TEAM, wanted):
            pass
    assert gets(pool, uuid4(), kind)


def test_the_last_turns_go_one_to_a_team(pool):
    teams = [uuid4() for _ in range(3 + RESERVED)]
    got = [sum(gets(pool, team, QUERY) for _ in range(TURNS)) for team in teams]
    assert got == [6, 6, *[1] * RESERVED, 0]


def test_a_team_at_its_limit_of_queries_can_still_list_them(pool):
    assert all(gets(pool, TEAM, QUERY) for _ in range(6))
    with pytest.raises(Busy, match="Your team has 6 queries running"):
        pool.take(TEAM, QUERY)
    assert gets(pool, TEAM, ACTIVITY)


def test_a_request_takes_one_turn_and_returns_it_however_it_ends(pool, rf):
    def view(request):
        for _ in range(TURNS):
            take_slot(TEAM, QUERY)
        return HttpResponse(1 / int(request.GET["by"]))

    for _ in range(TURNS):
        assert SlotMiddleware(view)(rf.get("/?by=1")).status_code == 200
        with pytest.raises(ZeroDivisionError):
            SlotMiddleware(view)(rf.get("/?by=0"))


@pytest.mark.django_db
def test_a_download_keeps_its_turn_until_it_is_closed_even_unread(pool, rf):
    def view(request):
        take_slot(TEAM, DOWNLOAD)
        return StreamingHttpResponse(iter([b"data"]))

    under_way = [SlotMiddleware(view)(rf.get("/")) for _ in range(3)]
    assert not gets(pool, TEAM, DOWNLOAD)
    under_way[0].close()
    assert SlotMiddleware(view)(rf.get("/")).getvalue() == b"data"


def test_workers_take_no_turns(pool):
    for _ in range(2 * TURNS):
        take_slot(TEAM, QUERY)
    assert gets(pool, TEAM, QUERY)


def test_a_page_without_a_place_for_the_refusal_is_a_429(client, owner, mailoutbox, monkeypatch):
    monkeypatch.setattr(turns, "TURNS", 0)
    for email in (owner.email, "nobody@example.com"):
        page = client.post("/accounts/password/reset/", {"email": email})
        assert (page.status_code, page["Retry-After"], mailoutbox) == (429, "5", [])
        assert "Try again in a few seconds" in page.text


def test_no_route_connects_to_a_member_without_a_turn(row_ids, owner, api_as, browse_as, pool, monkeypatch):
    """So that a new one cannot forget it. Routes that need a valid body first are not reached."""
    had_turn = defaultdict(list)

    def knock(*_):
        had_turn[method, route].append(bool(pool._taken))
        raise ConnectionFailure("Sealed.")

    seal(monkeypatch)
    monkeypatch.setattr(connections, "_knock", knock)
    monkeypatch.setattr(members, "member_user", lambda: UnixUser(-1, -1))  # This home has none.
    owner.is_operator = True
    owner.save()
    api, browser = api_as(owner), browse_as(owner)
    for route in OF_ROWS:
        for method in METHODS if route.startswith("/api/") else METHODS[:2]:
            with transaction.atomic():
                getattr(api if route.startswith("/api/") else browser, method)(
                    filled(route, row_ids)
                ).getvalue()
                transaction.set_rollback(True)
    assert len(had_turn) >= 15
    assert [request for request, answers in had_turn.items() if not all(answers)] == []
