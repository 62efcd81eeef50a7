"""Every URL pattern, as another team and as nobody, so that a new one cannot forget its scope."""

from uuid import UUID

from django.db import transaction

from provisioning.drivers.unix_users import UnixUser
from provisioning.runtime import members
from tests.support.routes import METHODS, NEW_CHANNEL, OF_ROWS, PRIVATE, filled
from tests.support.sealing import seal

OF_NO_ROW = [route for route in PRIVATE if route not in OF_ROWS]
# The catalogue is everyone's to read.
SHARED = ("/api/v1/versions/", "/api/v1/plans/", "/api/v1/allowed-options/")
FOR_CUSTOMERS = {
    *["/", "/activity/", "/teams/", "/tokens/", "/usage/", "/tls/changeover-ca.pem"],
    *(f"/alerts/{page}" for page in ("", "deliveries/", "history/", "settings/")),
    *(f"/databases/{page}/" for page in ("copy-in", "deleted", "demo", "migrate", "new")),
    *(f"/api/v1/{route}/" for route in ("alert-channels", "alerts", "backups", "deliveries", "events", "me")),
    *(
        f"/api/v1/{route}/"
        for route in ("databases", "databases/copy-in", "databases/migrate", "deployments", "operations")
    ),
    *(f"/api/v1/{route}/" for route in ("teams", "tls/authorities", "usage")),
    "/api/v1/alert-channels/find/",
    *SHARED,
    NEW_CHANNEL,
}
REFUSED = (401, 403, 404, 405)


def ids_shown(row_ids, api, browser):
    """By the lists and pages that name no row."""
    ids = {str(pk) for pk in row_ids.values() if isinstance(pk, UUID)}
    for route in OF_NO_ROW:
        text = (api if route.startswith("/api/") else browser).get(filled(route, row_ids)).getvalue().decode()
        if any(pk in text for pk in ids):
            yield route


def answers(routes, row_ids, api, browser):
    for route in routes:
        for method in METHODS if route.startswith("/api/") else METHODS[:2]:
            response = getattr(api if route.startswith("/api/") else browser, method)(filled(route, row_ids))
            is_sent_to_login = response.get("Location", "").startswith("/accounts/login/")
            if response.status_code not in REFUSED and not is_sent_to_login:
                yield method, route, response.status_code


def test_nobody_gets_in(row_ids, api_as, browse_as):
    assert len(PRIVATE) > 200
    assert list(answers(PRIVATE, row_ids, api_as(None), browse_as(None))) == []


def test_another_team_reaches_no_row(row_ids, outsider, api_as, browse_as):
    let_in = answers(OF_ROWS, row_ids, api_as(outsider), browse_as(outsider))
    assert [answer for answer in let_in if not (answer[0] == "get" and answer[1].startswith(SHARED))] == []


def test_someone_from_heroku_reaches_no_row_of_another_customer(row_ids, add_ons):
    visitor = add_ons.signed_on(add_ons.provisioned())
    pages = [route for route in OF_ROWS if not route.startswith("/api/")]
    assert list(answers(pages, row_ids, None, visitor)) == []
    routes = [route for route in PRIVATE if route.startswith("/api/")]
    assert list(answers(routes, row_ids, visitor, None)) == []


def test_no_list_shows_another_team_a_row(row_ids, owner, outsider, api_as, browse_as):
    assert list(ids_shown(row_ids, api_as(outsider), browse_as(outsider))) == []
    assert len(list(ids_shown(row_ids, api_as(owner), browse_as(owner)))) >= 15


def test_a_route_without_an_id_is_for_operators_unless_it_is_listed(row_ids, outsider, api_as, browse_as):
    let_in = answers(OF_NO_ROW, row_ids, api_as(outsider), browse_as(outsider))
    assert {route for _, route, _ in let_in} == FOR_CUSTOMERS


def test_the_same_ids_do_name_rows(row_ids, owner, api_as, browse_as, monkeypatch):
    """Otherwise a 404 would prove nothing."""
    seal(monkeypatch)
    monkeypatch.setattr(members, "member_user", lambda: UnixUser(-1, -1))  # This home has none.
    owner.is_operator = True
    owner.save()
    api, browser, unknown = api_as(owner), browse_as(owner), []
    for route in OF_ROWS:
        for method in METHODS if route.startswith("/api/") else METHODS[:2]:
            with transaction.atomic():
                ask = getattr(api if route.startswith("/api/") else browser, method)
                status = ask(filled(route, row_ids)).status_code
                transaction.set_rollback(True)
            if status != 405:
                break
        if status == 404:
            unknown.append(route)
    assert unknown == []
