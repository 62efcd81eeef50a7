from datetime import timedelta
from io import BytesIO

import pytest
import time_machine
from django.core.cache import cache, caches
from django.utils import timezone

from controlplane.accounts.models import Team
from controlplane.limits import RequestRate

MB = 1024 * 1024


@pytest.fixture
def three_a_minute(settings, monkeypatch):
    settings.REQUESTS_PER_MINUTE = 3
    caches["requests"].clear()
    monkeypatch.setattr(RequestRate, "timer", lambda _: timezone.now().timestamp())


def statuses(client, route, count, **headers):
    return [client.get(route, **headers).status_code for _ in range(count)]


def test_a_user_has_one_allowance_for_all_tokens_and_pages(three_a_minute, owner, member, api_as, browse_as):
    assert statuses(api_as(owner), "/api/v1/me/", 2) + statuses(browse_as(owner), "/", 1) == [200] * 3
    refused, page = api_as(owner).get("/api/v1/me/"), browse_as(owner).get("/")
    assert (refused.status_code, refused.json()["code"], page.status_code) == (429, "throttled", 429)
    assert "3 requests a minute" in page.text
    assert statuses(api_as(member), "/api/v1/me/", 1) == [200]
    wait = max(int(answer["Retry-After"]) for answer in (refused, page))
    with time_machine.travel(timezone.now() + timedelta(seconds=wait)):
        assert statuses(api_as(owner), "/api/v1/me/", 1) == [200]


def test_an_operator_has_no_rate_limit(three_a_minute, operator, api_as, browse_as):
    assert statuses(api_as(operator), "/api/v1/me/", 5) + statuses(browse_as(operator), "/", 5) == [200] * 10


def test_a_stranger_is_counted_by_an_address_that_no_header_changes(three_a_minute, browse_as):
    stranger, login = browse_as(None), "/accounts/login/"
    assert statuses(stranger, login, 4) == [200, 200, 200, 429]
    assert statuses(stranger, login, 1, HTTP_X_FORWARDED_FOR="192.0.2.7") == [429]
    assert statuses(stranger, login, 1, REMOTE_ADDR="192.0.2.7") == [200]
    assert 429 not in statuses(stranger, "/healthz", 1)


def test_a_large_file_is_refused_unread(browse_as):
    body = BytesIO(b"x" * 100)
    response = browse_as(None).generic(
        "POST",
        "/accounts/login/",
        CONTENT_TYPE="multipart/form-data; boundary=x",
        CONTENT_LENGTH=str(MB + 1),
        **{"wsgi.input": body},
    )
    assert (response.status_code, body.tell()) == (413, 0)
    assert "at most 1.0\xa0MB" in response.text


def test_a_large_body_is_refused_by_the_api(owner, api_as):
    response = api_as(owner).post("/api/v1/teams/", {"name": "x" * MB})
    assert (response.status_code, response.json()["code"]) == (413, "body_too_large")


def test_a_query_with_too_many_parameters_is_refused(owner, api_as):
    response = api_as(owner).get("/api/v1/databases/?" + "name=x&" * 1001)
    assert (response.status_code, response.json()["code"]) == (400, "parse_error")


def test_a_page_has_at_most_200_results(operator, api_as):
    Team.objects.bulk_create(Team(name=f"Team {number}") for number in range(201))
    page = api_as(operator).get("/api/v1/teams/", {"page_size": 10**9}).json()
    assert len(page["results"]) == 200
    assert page["next"]


def test_a_crowd_of_clients_does_not_push_a_login_limit_out(db):
    for number in range(400):
        cache.set(f"client-{number:03}", 1)
    assert cache.get("client-000") == 1
