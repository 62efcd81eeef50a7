import re
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from controlplane.accounts.models import Event, Role, User
from controlplane.accounts.services import first_operator
from controlplane.accounts.services.tokens import create_token
from controlplane.accounts.services.users import ensure_user, sign_up
from tests.support.accounts import PASSWORD

FRESH = "another long phrase"
NEW_PASSWORD = {"password1": FRESH, "password2": FRESH}


def log_in(client, email, password=PASSWORD, **extra):
    return client.post("/accounts/login/", {"login": email, "password": password}, **extra)


def is_logged_in(client):
    return client.get("/teams/").status_code == 200


def ask_for_reset(client, email, **extra):
    return client.post("/accounts/password/reset/", {"email": email}, follow=True, **extra)


def reset_path(text):
    return re.search(r"/accounts/password/reset/key/\S+", text)[0]


def follow_reset(client, path):
    client.post(client.get(path)["Location"], NEW_PASSWORD)


@pytest.mark.parametrize("typed", ["owner@example.com", " Owner@Example.COM ", "Owner <owner@example.com>"])
def test_logging_in_and_out(client, owner, typed):
    assert log_in(client, typed)["Location"] == "/"
    client.get("/accounts/logout/")
    assert is_logged_in(client)
    client.post("/accounts/logout/")
    assert not is_logged_in(client)


def test_a_wrong_password_and_an_unknown_address_read_the_same(client, owner):
    for email in (owner.email, "nobody@example.com"):
        assert "The email address or the password is wrong." in log_in(client, email, "wrong").text


def test_five_failures_lock_an_address_for_five_minutes_under_every_host_name(client, owner):
    for _ in range(5):
        log_in(client, owner.email, "wrong")
    assert "Too many failed attempts" in log_in(client, owner.email, HTTP_HOST="localhost:81").text
    with time_machine.travel(timezone.now() + timedelta(minutes=6)):
        assert log_in(client, owner.email).status_code == 302


def test_logging_in_leads_to_no_other_site(client, owner):
    form = {"login": owner.email, "password": PASSWORD, "next": "https://example.org/"}
    assert client.post("/accounts/login/", form)["Location"] == "/"


def test_an_inactive_user_is_told_so(client, owner):
    User.objects.update(is_active=False)
    assert "is disabled" in log_in(client, owner.email, follow=True).text
    assert not is_logged_in(client)


def test_a_live_page_reloads_when_its_session_has_ended(client, db):
    assert client.get("/accounts/login/", headers={"HX-Request": "true"})["HX-Refresh"] == "true"


def test_the_first_operator_is_made_once_and_can_log_in(client, db):
    ensure_user("script@example.com", operator=True)
    email, password = first_operator()
    assert first_operator() is None
    log_in(client, email, password)
    assert is_logged_in(client)
    user = User.objects.get(email="admin@localhost")
    assert (user.is_operator, user.memberships.get().role) == (True, Role.OWNER)


def test_the_first_operator_inherits_no_token_from_someone_who_took_the_address(db):
    user = sign_up("admin@localhost", PASSWORD)
    create_token(user, "Old")
    first_operator()
    assert not user.auth_token_set.exists()


def test_signup_is_closed(client, db):
    page = client.post("/accounts/signup/", NEW_PASSWORD | {"email": "new@example.com"})
    assert "Sign-up is closed" in page.text
    assert "Sign up" not in client.get("/accounts/login/").text
    assert not User.objects.exists()


def test_open_signup_gives_a_team(client, db, settings):
    settings.OPEN_SIGNUP = True
    assert "Sign up" in client.get("/accounts/login/").text
    client.post("/accounts/signup/", NEW_PASSWORD | {"email": "mailto:New@example.com"})
    assert is_logged_in(client)
    user = User.objects.get()
    assert (user.email, user.is_operator, user.memberships.get().role) == (
        "new@example.com",
        False,
        Role.OWNER,
    )


def test_open_signup_does_not_take_an_account_without_a_password(client, db, settings):
    settings.OPEN_SIGNUP = True
    ensure_user("script@example.com")
    page = client.post("/accounts/signup/", NEW_PASSWORD | {"email": "Script@example.com"})
    assert "already has an account" in page.text
    assert not User.objects.get().has_usable_password()


def test_changing_the_password_takes_the_old_one_and_ends_other_sessions(browse_as, owner):
    here, elsewhere = browse_as(owner), browse_as(owner)
    assert here.post("/accounts/password/change/", NEW_PASSWORD | {"oldpassword": "wrong"}).status_code == 200
    here.post("/accounts/password/change/", NEW_PASSWORD | {"oldpassword": PASSWORD})
    assert (is_logged_in(here), is_logged_in(elsewhere)) == (True, False)
    assert User.objects.get().check_password(FRESH)
    assert Event.objects.get().kind == "password.changed"


@pytest.mark.real
def test_a_reset_gives_the_account_to_the_holder_of_the_address_alone(mailbox, browse_as, api_as, settings):
    user = sign_up("holder@example.com", PASSWORD)
    earlier_browser, earlier_api, holder = browse_as(user), api_as(user), browse_as(None)
    assert "on its way" in ask_for_reset(holder, " Holder@example.com", HTTP_HOST="localhost:81").text
    [mail] = mailbox.messages
    path = reset_path(mail.get_content())
    assert mail["To"] == user.email
    assert settings.PUBLIC_URL + path in mail.get_content()

    follow_reset(holder, path)
    assert (is_logged_in(holder), is_logged_in(earlier_browser)) == (True, False)
    assert earlier_api.get("/api/v1/me/").status_code == 401
    assert ensure_user(user.email, operator=True).check_password(FRESH)
    assert "has been used" in browse_as(None).get(path, follow=True).text


@pytest.mark.real
@pytest.mark.parametrize("email", ["owner@example.com", "nobody@example.com"])
def test_a_dead_mail_server_is_named_whether_or_not_the_account_exists(mailbox, client, owner, email):
    mailbox.stop()
    assert "The mail server did not accept the message" in ask_for_reset(client, email).text


def test_without_a_mail_server_the_link_is_in_the_home(client, db, settings, tmp_path):
    settings.EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"
    settings.EMAIL_FILE_PATH = tmp_path
    ensure_user("script@example.com")
    assert "was not sent" in ask_for_reset(client, "script@example.com").text
    [file] = tmp_path.iterdir()
    follow_reset(client, reset_path(file.read_text()))
    assert is_logged_in(client)


def test_a_reset_link_ends_after_two_hours(client, owner, mailoutbox):
    ask_for_reset(client, owner.email)
    with time_machine.travel(timezone.now() + timedelta(minutes=121)):
        assert "has expired" in client.get(reset_path(mailoutbox[0].body), follow=True).text


def test_reset_mail_is_limited(client, owner, mailoutbox):
    with time_machine.travel(timezone.now(), tick=False):
        assert [ask_for_reset(client, owner.email).status_code for _ in range(6)] == [200] * 5 + [429]
    assert len(mailoutbox) == 5
