"""The Heroku add-on, which is off until it has its manifest's three values and its OAuth secret."""

from controlplane.refusals import Refusal
from controlplane.settings.api import SPECTACULAR_SETTINGS
from controlplane.settings.values import given, require_fit_for_secrets


def _address(name: str, default: str) -> str:
    """Reads a URL to which secrets are sent. An empty one stays empty, so that tests can rule Heroku out."""
    url = given(name, default).rstrip("/")
    if HEROKU_ENABLED:
        require_fit_for_secrets(name, url)
    return url


_OF_THE_MANIFEST = ("CHANGEOVER_HEROKU_ID", "CHANGEOVER_HEROKU_PASSWORD", "CHANGEOVER_HEROKU_SSO_SALT")
HEROKU_ID, HEROKU_PASSWORD, HEROKU_SSO_SALT = map(given, _OF_THE_MANIFEST)
# Heroku gives it out only once it has the manifest.
HEROKU_CLIENT_SECRET = given("CHANGEOVER_HEROKU_CLIENT_SECRET")

_missing = [name for name in _OF_THE_MANIFEST if not given(name)]
if _missing and (HEROKU_ID or HEROKU_PASSWORD or HEROKU_SSO_SALT or HEROKU_CLIENT_SECRET):
    raise Refusal("invalid_setting", f"The Heroku add-on also needs {' and '.join(_missing)}.")

HEROKU_ENABLED = bool(HEROKU_CLIENT_SECRET)
HEROKU_API_URL = _address("CHANGEOVER_HEROKU_API_URL", "https://api.heroku.com")
HEROKU_TOKEN_URL = _address("CHANGEOVER_HEROKU_TOKEN_URL", "https://id.heroku.com/oauth/token")
# A slow Heroku holds no more of the worker's threads than this.
HEROKU_THREADS = 2

SPECTACULAR_SETTINGS["ENUM_NAME_OVERRIDES"] |= {  # type: ignore[operator]
    "HerokuResourceStateEnum": "fleet.models.ResourceState",
}
