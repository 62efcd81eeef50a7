"""Sends one API request, and repeats it while that is safe and may help."""

import copy
import json
import math
import re
import ssl
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import URLError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request, UnknownHandler

from changeover_client.errors import BadInput, Denied, NotFound, Refused, Unreachable
from changeover_client.text import bare

PREFIX = "/api/v1/"
# A dry run can wait a minute for its hosts.
REQUEST_SECONDS = 120.0
LAST_REQUEST_SECONDS = 10.0
RETRY_SECONDS = 300.0
# Until something has accepted a connection, a mistyped address is likelier than a restart.
FIRST_CONTACT_SECONDS = 5.0
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 5.0
AWAY = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)
REFUSALS = {401: Denied, 403: Denied, 404: NotFound}
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")


class _TryAgain(Exception):
    def __init__(self, cause: str, may_have_acted: bool = False, seconds: float = 0) -> None:
        self.cause, self.may_have_acted, self.seconds = cause, may_have_acted, seconds


def origin_of(typed: str) -> str:
    """Returns scheme, host and port of a pasted address, which may be that of any page or route."""
    text = bare(typed).strip("<>")
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        # urllib puts the name into the Host header as it is.
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
        is_valid = re.fullmatch(r"[\w.:%-]+", host) and parts.scheme in ("", "http", "https")
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"[@\s]", parts.netloc):
        # Not repeated, as it may hold a password.
        raise BadInput("invalid_url", "The URL must look like https://db.example.com, with no login in it.")
    scheme = parts.scheme or ("http" if _LOOPBACK.fullmatch(host) else "https")
    return f"{scheme}://{f'[{host}]' if ':' in host else host}{'' if port is None else f':{port}'}"


def _checked_token(typed: str) -> str:
    token = bare(re.sub(r"(?i)^(authorization:\s*)?bearer\s+", "", bare(typed)))
    if not re.fullmatch(r"[!-~]+", token):
        raise BadInput("invalid_token", "A token is one word of letters and digits. Copy it again.")
    return token


class Transport:
    def __init__(
        self,
        url: str,
        token: str,
        retry_seconds: float | None = None,
        on_retry: Callable[[str], None] = lambda cause: None,
    ) -> None:
        self.origin, self._token = origin_of(url), _checked_token(token)
        self._retry_seconds, self._on_retry, self._has_connected = retry_seconds, on_retry, False
        self._deadline = math.inf
        # It has no handler for redirects, which would carry the token to another address.
        self._opener = OpenerDirector()
        for handler in (HTTPHandler, HTTPSHandler, UnknownHandler):
            self._opener.add_handler(handler())
        if not _LOOPBACK.fullmatch(urlsplit(self.origin).hostname or ""):
            self._opener.add_handler(ProxyHandler())

    @contextmanager
    def within(self, seconds: float | None) -> Iterator[None]:
        """Makes the requests inside give up after this long, so that an outage cannot outlast a timeout."""
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds
        try:
            yield
        finally:
            self._deadline = math.inf

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        is_repeatable: bool = False,
    ) -> Any:
        """Returns the answer's JSON. `key` is the Idempotency-Key, for which an empty one is made up."""
        request = self._built(method, path, query or {}, body, key)
        is_repeatable = is_repeatable or method in ("GET", "PATCH") or key is not None
        changes = method != "GET" and not (body or {}).get("dry_run")
        first_failure, pause, in_doubt = None, FIRST_PAUSE, False
        while True:
            try:
                # A copy, since urllib rewrites a request for its proxy, and the second time drops the TLS.
                return self._send(copy.deepcopy(request))
            except _TryAgain as failure:
                first_failure = first_failure or time.monotonic()
                in_doubt |= failure.may_have_acted and changes
                left = min(first_failure + self._patience(), self._deadline) - time.monotonic()
                if left <= failure.seconds or (in_doubt and not is_repeatable):
                    raise _given_up(failure.cause, in_doubt) from None
                self._on_retry(failure.cause)
                time.sleep(max(failure.seconds, min(pause, left)))
                pause = min(2 * pause, LONGEST_PAUSE)

    def _patience(self) -> float:
        if self._retry_seconds is not None:
            return self._retry_seconds
        return RETRY_SECONDS if self._has_connected else FIRST_CONTACT_SECONDS

    def _built(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any],
        body: Mapping[str, Any] | None,
        key: str | None,
    ) -> Request:
        given = {k: json.dumps(v) if isinstance(v, bool) else v for k, v in query.items() if v is not None}
        url = f"{self.origin}{PREFIX}{path}?{urlencode(given, errors='replace')}".removesuffix("?")
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": "changeover-client",
        }
        if key is not None:
            if not re.fullmatch(r"[ -~]*", key):
                raise BadInput("invalid_idempotency_key", "An idempotency key has only printable ASCII.")
            headers["Idempotency-Key"] = key.strip() or str(uuid.uuid4())
        return Request(url, None if body is None else json.dumps(body).encode(), headers, method=method)

    def _send(self, request: Request) -> Any:
        seconds = min(REQUEST_SECONDS, max(self._deadline - time.monotonic(), LAST_REQUEST_SECONDS))
        try:
            with self._opener.open(request, timeout=seconds) as response:
                self._has_connected = True
                content = response.read()
        except URLError as error:
            # urllib wraps what fails before the request has been sent whole.
            if isinstance(error.reason, ssl.SSLError) and not isinstance(error.reason, ssl.SSLEOFError):
                hint = "For a private CA, set SSL_CERT_FILE. For a server without TLS, write http://."
                raise Unreachable("tls", f"TLS to {self.origin} failed: {error.reason}. {hint}") from None
            raise _TryAgain(f"Cannot reach {self.origin}: {_words(error.reason)}.") from None
        except (OSError, HTTPException) as error:
            self._has_connected = True
            raise _TryAgain(f"{self.origin} did not answer: {_words(error)}.", True) from None
        return self._read(response.status, response.headers, content)

    def _read(self, status: int, headers: Mapping[str, str], content: bytes) -> Any:
        if status == HTTPStatus.NO_CONTENT:
            return None
        answer = _json_object(content)
        if status < HTTPStatus.MULTIPLE_CHOICES and answer:
            return answer
        detail = str(answer.get("detail") or f"{self.origin} answered HTTP {status}.")
        if status == HTTPStatus.TOO_MANY_REQUESTS or status in AWAY:
            after = headers.get("Retry-After", "")
            raise _TryAgain(detail, status in AWAY, float(after) if after.isdecimal() else 0)
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise Unreachable("server_error", f"{detail} The server's log has the cause.")
        if "code" in answer:
            raise REFUSALS.get(status, Refused)(answer["code"], detail, answer.get("errors"))
        if location := headers.get("Location"):
            target = location.partition(PREFIX)[0]
            raise Unreachable("redirected", f"{self.origin} redirects to {target}. Give that as the URL.")
        cause = f"{self.origin} answered HTTP {status}, but not as Changeover's API does. Check the URL."
        raise Unreachable("not_changeover", cause)


def _json_object(content: bytes) -> dict[str, Any]:
    try:
        answer = json.loads(content)
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}


def _words(error: object) -> str:
    return str(getattr(error, "strerror", None) or error).rstrip(".")


def _given_up(cause: str, in_doubt: bool) -> Unreachable:
    if in_doubt:
        return Unreachable(
            "in_doubt", f"{cause} The request may have taken effect: check before repeating it."
        )
    return Unreachable("unreachable", cause)
