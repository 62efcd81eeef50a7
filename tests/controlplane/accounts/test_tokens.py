from datetime import timedelta

import pytest
import time_machine
from django.core import serializers
from django.test import Client
from django.utils import timezone
from rest_framework.exceptions import AuthenticationFailed

from controlplane.accounts.authentication import BearerToken
from controlplane.accounts.models import ApiToken, Event
from controlplane.accounts.services.tokens import create_token


def me(secret):
    return Client().get("/api/v1/me/", headers={"Authorization": f"Bearer {secret}"})


def test_a_token_is_shown_once_and_works_until_revoked(browse_as, viewer):
    browser = browse_as(viewer)
    page = browser.post("/tokens/", {"name": "Deploys", "days": 30}, follow=True)
    secret = page.context["secret"]
    assert secret in page.text
    assert "no-store" in page["Cache-Control"]
    assert secret not in browser.get("/tokens/").text
    assert secret not in serializers.serialize("json", [*ApiToken.objects.all(), *Event.objects.all()])
    assert me(secret).json()["email"] == viewer.email

    browser.post(f"/tokens/{ApiToken.objects.get().id}/revoke/")
    assert me(secret).status_code == 401


def test_a_token_expires(owner):
    secret = create_token(owner, "Short", days=7)
    for days, status in [(6, 200), (8, 401)]:
        with time_machine.travel(timezone.now() + timedelta(days=days)):
            assert me(secret).status_code == status


@pytest.mark.parametrize("other", ["owner", "outsider", "operator", None])
def test_a_token_is_its_users_alone(request, browse_as, viewer, other):
    secret = create_token(viewer, "Deploys")
    browser = browse_as(other and request.getfixturevalue(other))
    assert "Deploys" not in browser.get("/tokens/").text
    assert browser.post(f"/tokens/{ApiToken.objects.get().id}/revoke/").status_code == (404 if other else 302)
    assert me(secret).status_code == 200


@pytest.mark.parametrize("form", [{}, {"name": "\u200b", "days": 7}, {"name": "Forever", "days": 99999}])
def test_a_bad_form_marks_its_field_and_makes_no_token(browse_as, owner, form):
    assert 'aria-invalid="true"' in browse_as(owner).post("/tokens/", form).text
    assert not ApiToken.objects.exists()


@pytest.mark.parametrize("secret", ["", "nonsense", "two words", "a\0b"])
def test_a_garbled_token_is_a_401(db, secret):
    assert me(secret).status_code == 401


def test_a_session_does_not_open_the_api(browse_as, owner):
    assert browse_as(owner).get("/api/v1/me/").status_code == 401


def test_a_token_pasted_with_its_quotes_works(owner):
    pasted = f"\u201c{create_token(owner, 'Pasted')}\u201d"
    assert BearerToken().authenticate_credentials(pasted.encode())[0] == owner


def test_a_token_that_is_not_text_is_refused_with_the_way_out(db):
    with pytest.raises(AuthenticationFailed, match="Make a new one"):
        BearerToken().authenticate_credentials(b"\xe9\x00" * 32)
