"""Calls to Heroku. They go to the addresses in the settings, never to one that a request names."""

import json
import re
import ssl
import time
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import httpx
from django.conf import settings

TIMEOUT_SECONDS = 10
ANSWER_LIMIT = 256 * 1024
ACCEPT = "application/vnd.heroku+json; version=3"
USUAL_TOKEN_SECONDS = 8 * 3600


class CallFailed(Exception):
    """A call to Heroku failed. The text quotes only Heroku's error id, as the rest could hold a secret."""

    def __init__(self, message: str, status: int | None = None, retry_after: int = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after

    @property
    def may_pass(self) -> bool:
        return self.status is None or self.status == httpx.codes.TOO_MANY_REQUESTS or self.status >= 500


@dataclass(frozen=True)
class Tokens:
    access: str = field(repr=False)
    refresh: str = field(repr=False)
    seconds: int


@dataclass(frozen=True)
class Answer:
    body: Any = field(repr=False)
    # Of a list that goes on: the Range header that asks for its next page.
    next_range: str


def exchange(grant: str) -> Tokens:
    return _tokens("Exchanging the grant", grant_type="authorization_code", code=grant)


def refresh(token: str) -> Tokens:
    return _tokens("Refreshing the token", grant_type="refresh_token", refresh_token=token)


def call(
    action: str, token: str, method: str, path: str, body: dict[str, Any] | None = None, page: str = ""
) -> Answer:
    headers = {"Accept": ACCEPT, "Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    headers |= {"Range": page} if page else {}
    return _request(action, method, settings.HEROKU_API_URL + path, headers=headers, json=body)


def text_at(answer: Any, *keys: str) -> str:
    """Returns the string at this path in a JSON answer, or an empty string."""
    for key in keys:
        answer = answer.get(key) if isinstance(answer, dict) else None
    return answer if isinstance(answer, str) else ""


def items(answer: Any) -> list[Any]:
    return answer if isinstance(answer, list) else []


def _tokens(action: str, **form: str) -> Tokens:
    form["client_secret"] = settings.HEROKU_CLIENT_SECRET
    answer = _request(action, "POST", settings.HEROKU_TOKEN_URL, data=form).body
    access = text_at(answer, "access_token")
    renewal = text_at(answer, "refresh_token") or form.get("refresh_token", "")
    if not all(re.fullmatch(r"[!-~]+", token) for token in (access, renewal)):
        raise CallFailed(f"{action}: Heroku's answer holds no token.")
    seconds = answer.get("expires_in")
    is_sane = isinstance(seconds, int) and 0 <= seconds < 10**9
    return Tokens(access, renewal, seconds if is_sane else USUAL_TOKEN_SECONDS)


def _request(action: str, method: str, url: str, **parts: Any) -> Answer:
    deadline, body = time.monotonic() + TIMEOUT_SECONDS, b""
    try:
        with httpx.stream(method, url, timeout=TIMEOUT_SECONDS, verify=_tls_context(), **parts) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > ANSWER_LIMIT or time.monotonic() > deadline:
                    break
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise CallFailed(f"{action}: Heroku did not answer ({type(error).__name__}).") from None
    try:
        answer = json.loads(body)
    except ValueError:
        answer = None
    if response.is_success:
        return Answer(answer, response.headers.get("Next-Range", ""))
    cause = f" ({error_id})" if re.fullmatch(r"[a-z_]{1,30}", error_id := text_at(answer, "id")) else ""
    pause = re.fullmatch(r"[0-9]{1,9}", response.headers.get("Retry-After", ""))
    message = f"{action}: Heroku answered HTTP {response.status_code}{cause}."
    raise CallFailed(message, response.status_code, int(pause[0]) if pause else 0)


@cache
def _tls_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()
