"""Accounts that come back from an archive, in a home that remembers what changed and in one that does not."""

from io import StringIO

import pytest
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.test import Client
from rest_framework.test import APIClient

from controlplane.accounts import record
from controlplane.accounts.models import (
    ApiToken,
    Membership,
    Role,
    SuspendedMembership,
    Team,
    TwoFactorSecret,
    User,
)
from controlplane.accounts.services import (
    invitations,
    service_accounts,
    single_sign_on,
    teams,
    tokens,
    two_factor,
    users,
)
from controlplane.home import Home
from controlplane.refusals import Refusal
from provisioning.hosts import after_restore
from tests.support.accounts import PASSWORD, make_user
from tests.support.two_factor import add_app, code_for, is_in, recovery_codes, second_step

MODELS = (User, Membership, SuspendedMembership, ApiToken, invitations.Invitation)
MODELS += (Authenticator, TwoFactorSecret, SocialAccount)


@pytest.fixture(autouse=True)
def home(settings, tmp_path, monkeypatch, db):
    settings.HOME = Home(tmp_path)
    settings.HOME.create()
    # The test's own transaction is never committed.
    monkeypatch.setattr(record.transaction, "on_commit", lambda write: write())
    return settings.HOME


def back_up():
    return {model: list(model.objects.all()) for model in MODELS}


def restore(archive):
    """As SQL is loaded, unseen by the record. test_backup_and_restore.py has real archives."""
    with record.paused():
        for model in MODELS[1:]:
            model.objects.all().delete()
            model.objects.bulk_create(archive[model])
        User.objects.bulk_update(archive[User], record.USER_FIELDS)
    return " ".join(after_restore.cancel_stale_work())


def works(token):
    return APIClient().get("/api/v1/me/", HTTP_AUTHORIZATION=f"Bearer {token}").status_code == 200


def logs_in(user, password):
    return Client().post("/accounts/login/", {"login": user.email, "password": password}).status_code == 302


def opens(link):
    return Client().get(link).status_code == 200


def roles(team):
    return {
        email.partition("@")[0]: role for email, role in team.memberships.values_list("user__email", "role")
    }


def readmit(*arguments):
    call_command("readmit", *arguments, stdout=(said := StringIO()))
    return said.getvalue()


@pytest.fixture
def migrated(monkeypatch):
    monkeypatch.setattr("changeover_cli.management.commands.readmit.ensure_migrated", lambda: None)


def test_what_was_taken_away_stays_away_and_the_rest_works(team, owner, member, viewer, operator):
    kept, revoked = (tokens.create_token(owner, name) for name in ("kept", "revoked"))
    wanted, unwanted = (invitations.invite(owner, team, f"{n}@example.com", Role.OWNER) for n in "ab")
    archive = back_up()
    tokens.revoke_token(ApiToken.objects.get(name="revoked"))
    invitations.revoke(owner, team, unwanted.invitation.pk)
    teams.remove_member(owner, team, viewer.pk)
    teams.change_role(owner, team, member.pk, Role.VIEWER)
    users.change_password(owner, "a newer password")
    operator.is_operator = False
    operator.save()

    assert "suspended" not in restore(archive)
    assert (works(kept), works(revoked)) == (True, False)
    assert (opens(wanted.link), opens(unwanted.link)) == (True, False)
    assert roles(team) == {"owner": "owner", "member": "viewer"}
    assert (logs_in(owner, PASSWORD), logs_in(owner, "a newer password")) == (False, True)
    assert logs_in(member, PASSWORD)
    assert not User.objects.filter(is_operator=True).exists()


def test_a_service_account_gets_back_nothing_that_it_had_lost(team, owner):
    kept, deleted, rotated = (service_accounts.create(owner, team, name, Role.OWNER) for name in "abc")
    archive = back_up()
    service_accounts.change_role(owner, team, kept.token.user_id, Role.VIEWER)
    service_accounts.delete(owner, team, deleted.token.user_id)
    service_accounts.revoke_token(owner, team, rotated.token.user_id, rotated.token.id)
    restore(archive)
    assert [works(issued.secret) for issued in (kept, deleted, rotated)] == [True, False, False]
    assert roles(team) == {"owner": "owner", "a": "viewer", "c": "owner"}


def test_without_the_record_a_service_account_needs_readmitting_and_a_new_token(home, team, owner, migrated):
    issued, archive = service_accounts.create(owner, team, "CI", Role.MEMBER), back_up()
    home.access_record.unlink()
    restore(archive)
    assert "Readmitted: CI (service account), member of Acme" in readmit("--all")
    assert not works(issued.secret)
    assert works(service_accounts.add_token(owner, team, issued.token.user_id).secret)


def passes(user, code=""):
    browser = Client()
    browser.post("/accounts/login/", {"login": user.email, "password": PASSWORD})
    second_step(browser, code)
    return is_in(browser)


def test_a_used_recovery_code_and_a_removed_factor_stay_dead(owner, member, browse_as):
    key, lost = add_app(browser := browse_as(owner)), add_app(other := browse_as(member))
    (used, unused, *_), old_codes, archive = recovery_codes(browser), recovery_codes(other), back_up()
    assert passes(owner, used)
    two_factor.reset(member)
    member.refresh_from_db()
    add_app(browse_as(member))
    assert "newer than the archive: member@example.com." in restore(archive)
    assert [passes(owner, code) for code in (used, unused, code_for(key))] == [False, True, True]
    assert not any(passes(member, code) for code in ("", code_for(lost), old_codes[0]))
    two_factor.reset(member)
    assert "newer than" not in restore(archive)
    assert passes(member)


def test_two_factor_login_that_began_after_the_archive_stays_on(team, owner, member, browse_as):
    archive = back_up()
    add_app(browse_as(owner))
    two_factor.set_required(owner, team, True)
    Team.objects.update(requires_two_factor=False)
    restore(archive)
    assert (passes(owner), passes(member)) == (False, False)


def test_without_the_record_factors_stay_and_links_to_the_provider_go(home, owner, browse_as):
    key = add_app(browse_as(owner))
    single_sign_on.user_for({"sub": "1", "email": owner.email, "email_verified": True}, {})
    restore(archive := back_up())
    assert SocialAccount.objects.count() == 1
    home.access_record.unlink()
    restore(archive)
    users.change_password(owner, PASSWORD)
    assert (passes(owner), passes(owner, code_for(key)), SocialAccount.objects.count()) == (False, True, 0)


def test_the_record_catches_up_with_the_sql_of_a_release_without_two_factor_login(owner):
    with record.paused():
        token = tokens.create_token(owner, "old")
    MigrationRecorder.Migration.objects.filter(app="mfa").delete()
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE mfa_authenticator RENAME TO absent")
        record.catch_up()
        cursor.execute("ALTER TABLE absent RENAME TO mfa_authenticator")
    restore(back_up())
    assert works(token)


def test_a_reset_and_a_used_invitation_stay_final(team, owner, outsider):
    token, issued = (
        tokens.create_token(outsider, "old"),
        invitations.invite(owner, team, outsider.email, "owner"),
    )
    archive = back_up()
    invitations.accept(outsider, issued.invitation)
    teams.remove_member(owner, team, outsider.pk)
    users.reset_password(outsider, "the holder's own")
    restore(archive)
    assert (works(token), opens(issued.link), logs_in(outsider, PASSWORD)) == (False, False, False)


def test_starting_on_old_sql_does_not_make_the_record_forget(owner):
    token, archive = tokens.create_token(owner, "old"), back_up()
    tokens.revoke_token(ApiToken.objects.get())
    ApiToken.objects.bulk_create(archive[ApiToken])
    record.catch_up()
    restore(archive)
    assert not works(token)


def test_a_team_whose_only_archived_owner_has_left_is_named(team, owner):
    archive = back_up()
    teams.remove_member(make_user("next@example.com", team, Role.OWNER), team, owner.pk)
    assert "need a new invitation: Acme." in restore(archive)


def test_with_only_the_archive_nobody_gets_in_until_readmitted(home, team, owner, member, operator, migrated):
    token, link = (
        tokens.create_token(owner, "t"),
        invitations.invite(owner, team, "a@example.com", "owner").link,
    )
    archive = back_up()
    home.access_record.unlink()
    for _ in range(2):
        said = restore(archive)
        record.catch_up()
        assert "may have been removed since the archive: 3." in said
    assert (works(token), opens(link), roles(team)) == (False, False, {})
    assert not any(logs_in(user, PASSWORD) for user in (owner, member, operator))
    assert not User.objects.filter(is_operator=True).exists()
    assert users.first_operator()

    assert "Suspended: member@example.com, member of Acme" in readmit()
    with pytest.raises(Refusal, match=r"no user membr@example\.com"):
        readmit("--all", "--except", "membr@example.com")
    assert roles(team) == {}
    readmit("--all", "--except", " Member@Example.com,")
    assert roles(team) == {"owner": "owner"}


def test_an_owner_readmits_or_removes_the_others(home, team, owner, member, viewer, browse_as, migrated):
    archive = back_up()
    home.access_record.unlink()
    restore(archive)
    page = f"/teams/{team.pk}/"
    owner.refresh_from_db(), member.refresh_from_db()
    assert browse_as(owner).post(f"{page}members/{owner.pk}/readmit/").status_code == 404
    readmit(owner.email)
    halfway, browser = back_up(), browse_as(owner)
    assert f"Readmit {member}" in browser.get(page).text
    browser.post(f"{page}members/{member.pk}/readmit/")
    assert browse_as(member).post(f"{page}members/{viewer.pk}/readmit/").status_code == 403
    browser.post(f"{page}members/{viewer.pk}/dismiss/")
    for _ in range(2):
        assert (roles(team), readmit("--all")) == (
            {"owner": "owner", "member": "member"},
            "No teammate is suspended.\n",
        )
        restore(halfway)


def test_a_damaged_record_is_named_with_the_way_out(home, owner):
    home.access_record.write_text("not a database" * 100)
    with pytest.raises(Refusal, match=r"access\.sqlite3.*delete it"):
        after_restore.cancel_stale_work()


def test_a_record_that_is_older_than_the_archive_raises_nobodys_access(team, member, operator):
    record.catch_up()
    with record.paused():  # As in another home.
        User.objects.filter(pk=operator.pk).update(is_operator=False)
        team.memberships.filter(user=member).update(role=Role.VIEWER)
        member.set_password("changed after a leak")
        member.save()
    restore(back_up())
    operator.refresh_from_db()
    assert (operator.is_operator, team.memberships.get(user=member).role) == (False, Role.VIEWER)
    assert not logs_in(member, PASSWORD)
