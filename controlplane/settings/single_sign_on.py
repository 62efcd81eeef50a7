"""Single sign-on through an OpenID Connect provider, which is off until it has an issuer."""

import re

from controlplane.refusals import Refusal
from controlplane.settings.values import flag, given, require_fit_for_secrets

# Providers show the issuer with a slash, or as the address of their discovery document.
OIDC_ISSUER = given("CHANGEOVER_OIDC_ISSUER").rstrip("/").removesuffix("/.well-known/openid-configuration")
OIDC_CLIENT_ID = given("CHANGEOVER_OIDC_CLIENT_ID")
OIDC_CLIENT_SECRET = given("CHANGEOVER_OIDC_CLIENT_SECRET")
OIDC_NAME = given("CHANGEOVER_OIDC_NAME") or "single sign-on"
OIDC_SIGNUP_DOMAINS = [
    domain.lstrip("@")
    for domain in re.findall(r"[^\s,;'\"]+", given("CHANGEOVER_OIDC_SIGNUP_DOMAINS").lower())
]
OIDC_TRUST_EMAIL = flag("CHANGEOVER_OIDC_TRUST_EMAIL")
OIDC_HAS_TWO_FACTOR = flag("CHANGEOVER_OIDC_HAS_TWO_FACTOR")
OIDC_ONLY = flag("CHANGEOVER_OIDC_ONLY")

if OIDC_ISSUER or OIDC_CLIENT_ID or OIDC_CLIENT_SECRET or OIDC_ONLY:
    _needed = ("CHANGEOVER_OIDC_ISSUER", "CHANGEOVER_OIDC_CLIENT_ID", "CHANGEOVER_OIDC_CLIENT_SECRET")
    if _missing := [name for name in _needed if not given(name)]:
        raise Refusal("invalid_setting", f"Single sign-on also needs {' and '.join(_missing)}.")
    require_fit_for_secrets("CHANGEOVER_OIDC_ISSUER", OIDC_ISSUER)
if not all(re.fullmatch(r"[\w-]+(\.[\w-]+)+", domain) for domain in OIDC_SIGNUP_DOMAINS):
    raise Refusal(
        "invalid_setting",
        "CHANGEOVER_OIDC_SIGNUP_DOMAINS must be whole domains, like example.com,example.org.",
    )

SOCIALACCOUNT_ADAPTER = "controlplane.accounts.views.single_sign_on.Outcomes"
SOCIALACCOUNT_REQUESTS_TIMEOUT = 5
