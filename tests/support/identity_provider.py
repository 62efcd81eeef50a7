"""A real OpenID Connect provider on loopback: the npm package oidc-provider."""

import json
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.programs import npm_install
from tests.support.servers import Server

SOURCE = Path(__file__).parent / "applications" / "identity_provider"
CLIENT = {"client_id": "changeover", "client_secret": "the-clients-secret"}


@contextmanager
def identity_provider(public_url):
    with Server() as server:
        node = npm_install(SOURCE, server.folder / "provider")
        client = CLIENT | {"redirect_uris": [f"{public_url}/accounts/oidc/callback/"]}
        server.command = [node, "provider/server.mjs", str(server.port), json.dumps(client)]
        server.url = f"http://127.0.0.1:{server.port}"
        server.start()
        yield server


def use(settings, issuer):
    settings.OIDC_ISSUER, settings.OIDC_NAME = issuer, "Acme ID"
    settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = CLIENT.values()


def callback_for(browser, claims, **form):
    """Starts a login in `browser`, passes the provider, and returns where that leads back to."""
    onward = browser.post("/accounts/oidc/login/", form)["Refresh"].removeprefix("0; url=")
    with httpx.Client(trust_env=False, timeout=30) as there:
        page = there.get(onward, follow_redirects=True).url
        resumed = there.post(page, data={"claims": json.dumps(claims)}).headers["Location"]
        return there.get(resumed).headers["Location"]
