import runpy

import pytest

from controlplane.refusals import Refusal

GIVEN = {"ISSUER": "https://id.invalid/acme", "CLIENT_ID": "changeover", "CLIENT_SECRET": "$secret"}


@pytest.fixture
def read(monkeypatch):
    """It only reads them, and connects to nothing."""

    def settings_with(given):
        for name, value in given.items():
            monkeypatch.setenv(f"CHANGEOVER_OIDC_{name}", value)
        return runpy.run_path("controlplane/settings/single_sign_on.py")

    return settings_with


@pytest.mark.parametrize(
    "issuer", [' "https://id.invalid/acme/"\n', "https://id.invalid/acme/.well-known/openid-configuration"]
)
def test_settings_are_read_as_pasted(read, issuer):
    found = read(GIVEN | {"ISSUER": issuer, "SIGNUP_DOMAINS": "@Example.com, example.org;", "ONLY": "True "})
    assert (found["OIDC_ISSUER"], found["OIDC_CLIENT_SECRET"]) == (GIVEN["ISSUER"], "$secret")
    assert (found["OIDC_SIGNUP_DOMAINS"], found["OIDC_ONLY"]) == (["example.com", "example.org"], True)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (GIVEN | {"CLIENT_SECRET": " "}, "also needs CHANGEOVER_OIDC_CLIENT_SECRET"),
        ({"ONLY": "true"}, "also needs CHANGEOVER_OIDC_ISSUER"),
        (GIVEN | {"ISSUER": "http://id.invalid"}, "ISSUER must be an https address"),
        (GIVEN | {"ONLY": "ture"}, "ONLY must be true or false"),
        (GIVEN | {"SIGNUP_DOMAINS": "*.example.com"}, "must be whole domains"),
    ],
)
def test_a_wrong_setting_is_named(read, given, cause):
    with pytest.raises(Refusal, match=cause):
        read(given)
