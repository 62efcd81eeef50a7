"""A form that arrives twice, as after a double click, runs once. The second gets the first one's redirect.

Django masks the CSRF token anew for each page that it renders, so the token names that copy of the page.
"""

import json
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import file_digest
from http import HTTPStatus
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.loader import render_to_string
from django.utils.crypto import salted_hmac
from filelock import FileLock, Timeout

from controlplane.concurrency import Limit
from controlplane.limits import NO_PAGES, is_too_large

Handler = Callable[[HttpRequest], HttpResponse]
# From the first answer. After that, whoever goes back and sends the form again means it.
REMEMBERED_SECONDS = 30
SALT = "controlplane.repeats"
STILL_WORKING = "This form has been sent already, and Changeover is still processing it."

# Each holds a thread of the web server.
_waiters = Limit(3)


def answer_once(get_response: Handler) -> Handler:
    def once(request: HttpRequest) -> HttpResponse:
        if not (token := _token_of(request)):
            return get_response(request)
        name = "form-" + salted_hmac(SALT, token, algorithm="sha256").hexdigest()
        cipher = _cipher_for(request)
        with _locked(name) as is_alone:
            if not is_alone:
                return HttpResponse(render_to_string("429.html", {"cause": STILL_WORKING}), status=429)
            if earlier := _recall(request, name, cipher):
                return earlier
            response = get_response(request)
            if response.status_code in (HTTPStatus.FOUND, HTTPStatus.TEMPORARY_REDIRECT):
                _remember(request, name, cipher, response)
            return response

    return once


def _token_of(request: HttpRequest) -> str:
    is_form = request.method == "POST" and not request.path.startswith(NO_PAGES) and not is_too_large(request)
    return request.POST.get("csrfmiddlewaretoken", "") if is_form else ""


def _cipher_for(request: HttpRequest) -> Fernet:
    """Returns a cipher keyed by the form, since a response's cookies can hold a session or a new token."""
    uploads = []
    for field, files in request.FILES.lists():
        for file in files:
            uploads.append([field, file_digest(file, "sha256").hexdigest()])
            file.seek(0)
    form = [request.get_full_path(), request.headers.get("Origin"), list(request.POST.lists()), uploads]
    key = salted_hmac(f"{SALT}.key", json.dumps(form), algorithm="sha256").digest()
    return Fernet(urlsafe_b64encode(key))


@contextmanager
def _locked(name: str) -> Iterator[bool]:
    """Takes a file lock across web processes, and yields False if too many wait for one already."""
    path = settings.HOME.run / f"{name}.lock"
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        _waiters.run_if_free(lock.acquire)
    try:
        yield lock.is_locked
    finally:
        if lock.is_locked:
            path.unlink(missing_ok=True)
            lock.release()


def _browser(cookies: dict[str, str]) -> list[str]:
    return [cookies.get(name, "") for name in (settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME)]


def _remember(request: HttpRequest, name: str, cipher: Fernet, response: HttpResponse) -> None:
    # A login changes both cookies, and the second click can come before or after the browser has them.
    given = {key: morsel.value for key, morsel in response.cookies.items()}
    answer: dict[str, Any] = {
        "browsers": [_browser(request.COOKIES), _browser(request.COOKIES | given)],
        "status": response.status_code,
        "headers": dict(response.headers),
        "cookies": {key: [morsel.value, dict(morsel)] for key, morsel in response.cookies.items()},
    }
    cache.set(name, cipher.encrypt(json.dumps(answer).encode()), REMEMBERED_SECONDS)


def _recall(request: HttpRequest, name: str, cipher: Fernet) -> HttpResponse | None:
    try:
        answer = json.loads(cipher.decrypt(cache.get(name, b"")))
    except InvalidToken:
        return None
    if _browser(request.COOKIES) not in answer["browsers"]:
        return None
    response = HttpResponseRedirect(answer["headers"]["Location"], headers=answer["headers"])
    response.status_code = answer["status"]
    for key, (value, attributes) in answer["cookies"].items():
        response.cookies[key] = value
        response.cookies[key].update(attributes)
    return response
