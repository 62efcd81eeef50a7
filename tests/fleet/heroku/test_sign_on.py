import re

import pytest
from django.test import Client
from django.urls import NoReverseMatch, get_resolver, reverse

from controlplane.accounts.models import ApiToken, Event, Team, User
from controlplane.refusals import Conflict
from fleet.heroku import restrictions, sign_on
from insights.console.models import PastQuery
from provisioning.databases import services as databases
from provisioning.models import Operation
from provisioning.runtime.operations import Requester
from tests.support.add_ons import database_of
from tests.support.routes import ROUTES
from tests.support.rows.databases import make_backup, make_database

pytestmark = pytest.mark.usefixtures("wait")

TOKENS = ("resource_token", "user_scoped_resource_token")


def is_in(browser):
    return browser.get("/").status_code == 200


def refusal_of(form):
    browser = Client()
    response = browser.post("/heroku/sso", form)
    assert not is_in(browser)
    return response.status_code, response.context["refusal"].code


def test_a_sign_on_leads_to_the_database_and_shows_no_other(add_ons, team):
    add_on, other = add_ons.provisioned(), add_ons.provisioned()
    make_database(team, "a-direct-customers")
    add_ons.signed_on(other)
    browser = Client(enforce_csrf_checks=True)
    response = browser.post("/heroku/sso", add_on.sign_on(), follow=True)
    assert response.redirect_chain == [(f"/databases/{database_of(add_on).pk}/", 302)]
    for path in ("/", "/activity/"):
        text = browser.get(path).text
        assert (add_on.name in text, other.name in text, "a-direct-customers" in text) == (True, False, False)
    assert browser.get(f"/databases/{database_of(other).pk}/").status_code == 404
    assert Event.objects.filter(message="ada@example.com signed on from Heroku.").count() == 2


def test_the_address_in_a_sign_on_opens_no_account(add_ons, operator, browse_as):
    add_on, browser = add_ons.provisioned(), browse_as(operator)
    browser.post("/heroku/sso", add_on.sign_on(operator.email))
    user = User.objects.get(pk=browser.session["_auth_user_id"])
    assert (user.is_operator, user.has_usable_password(), user.email.endswith(".invalid")) == (
        False,
        False,
        True,
    )
    assert list(user.memberships.values_list("team", "role")) == [(database_of(add_on).team_id, "member")]
    assert browser.get("/hosts/").status_code == 403


def test_a_forged_sign_on_is_refused(add_ons):
    add_on, other = add_ons.provisioned(), add_ons.provisioned()
    good = add_on.sign_on()
    forgeries = [
        {},
        add_on.sign_on(salt="guessed"),
        add_on.sign_on(salt=""),
        add_on.sign_on(timestamp="soon"),
        add_on.sign_on(timestamp="9" * 5000),
        good | {"resource_id": other.id},
        good | {"timestamp": str(int(good["timestamp"]) + 1)},
        good | dict.fromkeys(TOKENS, ""),
        good | dict.fromkeys(TOKENS, "é\x00"),
        good | {"resource_token": "", "email": "eve@example.com"},
    ]
    assert {refusal_of(form) for form in forgeries} == {(403, "sign_on_invalid")}
    assert Client().get("/heroku/sso", good).status_code == 405
    assert not User.objects.exists()


@pytest.mark.parametrize(
    ("edit", "who"),
    [
        ({"resource_token": ""}, "ada@example.com"),
        ({"user_scoped_resource_token": ""}, "Someone"),
        ({"email": "boss@example.com"}, "Someone"),
    ],
)
def test_either_token_lets_in_and_only_the_personal_one_names_the_visitor(add_ons, edit, who):
    browser = Client()
    browser.post("/heroku/sso", add_ons.provisioned().sign_on() | edit)
    assert is_in(browser)
    assert Event.objects.get(kind="heroku.signed_on").message == f"{who} signed on from Heroku."


def test_of_the_pages_about_no_row_a_visitor_reaches_only_these(add_ons):
    """So that a new page is opened to visitors on purpose."""
    browser = add_ons.signed_on(add_ons.provisioned())
    pages = [route for route in ROUTES if "<" not in route and not route.startswith(("/api/", "/healthz"))]
    assert [page for page in pages if browser.get(page).status_code == 200] == [
        *("/", "/accounts/logout/", "/activity/"),
        *("/alerts/", "/alerts/count/", "/alerts/deliveries/", "/alerts/history/", "/alerts/settings/"),
        *("/databases/deleted/", "/runbook/", "/tls/changeover-ca.pem"),
    ]


def test_a_sign_on_works_once_and_for_five_minutes(add_ons):
    add_on = add_ons.provisioned()
    assert {refusal_of(add_on.sign_on(age=age)) for age in (301, -301)} == {(403, "sign_on_stale")}
    assert is_in(add_ons.signed_on(add_on, age=300))
    assert refusal_of(add_on.sign_on("eve@example.com", age=300)) == (403, "sign_on_used")


def test_one_person_stays_one_user_and_a_bad_address_still_gets_in(add_ons, monkeypatch):
    add_on = add_ons.provisioned()
    for age, email in enumerate(["ada@example.com", " Ada@Example.com ", "<script>", ""]):
        assert is_in(add_ons.signed_on(add_on, email=email, age=age))
    assert User.objects.count() == 2
    monkeypatch.setattr(sign_on, "MAX_VISITORS", 2)
    assert refusal_of(add_on.sign_on("new@example.com", age=9)) == (403, "too_many_visitors")


@pytest.mark.parametrize("fields", [{"is_operator": True}, {"is_active": False}])
def test_a_visitor_who_was_made_an_operator_or_shut_out_cannot_sign_on(add_ons, fields):
    add_on = add_ons.provisioned()
    add_ons.signed_on(add_on)
    User.objects.update(**fields)
    assert refusal_of(add_on.sign_on(age=1)) == (403, "sign_on_barred")


def test_a_visit_ends_after_ninety_minutes_however_busy(add_ons, wait):
    browser = add_ons.signed_on(add_ons.provisioned())
    wait(89 * 60)
    assert is_in(browser)
    wait(2 * 60)
    assert not is_in(browser)
    assert "Open the add-on there again." in browser.get("/", follow=True).text


def test_a_deprovision_ends_visits_and_sign_ons(add_ons, heroku):
    add_on = add_ons.provisioned()
    browser = add_ons.signed_on(add_on)
    add_ons.deprovision(add_on)
    assert not is_in(browser)
    assert refusal_of(add_on.sign_on(age=1)) == (410, "gone")
    assert refusal_of(heroku.add().sign_on()) == (404, "not_found")


def test_what_heroku_bills_and_what_would_outlast_the_visit_is_closed(add_ons):
    add_on = add_ons.provisioned()
    browser, database = add_ons.signed_on(add_on), database_of(add_on)
    for name, cause in restrictions.CLOSED.items():
        try:
            path = reverse(name)
        except NoReverseMatch:
            path = reverse(name, args=[database.pk])
        response = browser.post(path, {"plan": "large", "name": database.name})
        assert (response.status_code, str(response.context["exception"])) == (403, cause)
    for path in ("/tokens/", "/teams/", "/accounts/password/change/", "/invitations/secret/"):
        assert browser.post(path, {"name": "mine"}).status_code == 403
    assert (Operation.objects.count(), Team.objects.count(), ApiToken.objects.count()) == (1, 1, 0)
    with pytest.raises(Conflict, match="limit of 1 database"):
        databases.create_database(Requester(None), database.team, "second", "single")


@pytest.mark.parametrize("plan", ["sandbox", "single", "production"])
def test_no_page_offers_what_is_closed(add_ons, plan):
    add_on = add_ons.provisioned(plan)
    browser, database = add_ons.signed_on(add_on), database_of(add_on)
    make_backup(database)
    tabs = ["", "admin/", "backups/", "users/", "alerts/", *["members/"] * (plan != "sandbox")]
    pages = [browser.get(path) for path in ("/", *(f"/databases/{database.pk}/{tab}" for tab in tabs))]
    assert {page.status_code for page in pages} == {200}
    links = {
        link for page in pages for link in re.findall(r'(?:href|action)="(/(?!static)[^"#?]*)', page.text)
    }
    offered = {get_resolver().resolve(link).view_name for link in links}
    assert (
        offered & {*restrictions.CLOSED, "accounts:tokens", "accounts:teams", "account_change_password"}
        == set()
    )
    assert ("provisioning:change_version" in offered) == (plan != "sandbox")
    assert "heroku addons:destroy" in pages[2].text


def test_visitors_whom_heroku_does_not_tell_apart_share_no_query_history(add_ons):
    add_on, kept = add_ons.provisioned(), []
    for without in reversed(TOKENS):
        browser, form = Client(), add_on.sign_on(age=len(kept))
        browser.post("/heroku/sso", {name: v for name, v in form.items() if name != without})
        console = f"/databases/{database_of(add_on).pk}/console/"
        assert browser.post(console, {"collection": "orders", "pipeline": "[{$out: 'a'}]"}).status_code == 200
        kept.append(PastQuery.objects.count())
    assert kept == [0, 1]
