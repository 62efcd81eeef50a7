"""Heroku's Add-on Partner API v3: the calls that Heroku makes. It shows each `message` to the customer."""

import base64
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import wraps
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt

from controlplane.refusals import Conflict, Refusal
from controlplane.text import bare, one_line
from fleet.heroku import config, plan_changes, resources
from fleet.heroku.platform import text_at
from provisioning.databases.services import MAX_NAME_LENGTH
from provisioning.domain.tls import connects_with_tls

logger = logging.getLogger(__name__)

View = Callable[..., HttpResponse]
GRANT_LIFE = timedelta(minutes=5)


def partner_route(*methods: str) -> Callable[[View], View]:
    def decorate(view: View) -> View:
        @login_not_required
        @csrf_exempt
        @wraps(view)
        def guarded(request: HttpRequest, **arguments: Any) -> HttpResponse:
            if not settings.HEROKU_ENABLED:
                return _error(404, "not_found", "There is no such route.")
            if not _is_heroku(request):
                challenge = {"WWW-Authenticate": 'Basic realm="Heroku add-on"'}
                return _error(401, "unauthorized", "The add-on's id or password is wrong.", challenge)
            if request.method not in methods:
                allowed = {"Allow": ", ".join(methods)}
                return _error(405, "method_not_allowed", f"Use {' or '.join(methods)}.", allowed)
            try:
                return view(request, **arguments)
            except Refusal as refusal:
                is_about_resource = isinstance(refusal, resources.Unknown | resources.Gone)
                return _error(refusal.status if is_about_resource else 422, refusal.code, str(refusal))
            except Exception:
                logger.exception("Heroku's %s %s failed", request.method, request.path)
                return _error(503, "unavailable", "The add-on could not do this now. Try again shortly.")

        return guarded

    return decorate


def _error(status: int, code: str, message: str, headers: dict[str, str] | None = None) -> HttpResponse:
    return JsonResponse({"id": code, "message": message}, status=status, headers=headers)


def _is_heroku(request: HttpRequest) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    expected = base64.b64encode(f"{settings.HEROKU_ID}:{settings.HEROKU_PASSWORD}".encode())
    return constant_time_compare(given.strip(), expected) and scheme.lower() == "basic"


def _body(request: HttpRequest) -> dict[str, Any]:
    with suppress(ValueError, RecursionError, RequestDataTooBig):
        if isinstance(body := json.loads(request.body), dict):
            return body
    raise Refusal("invalid_body", "The request must be a JSON object of at most 1 MB.")


def _text(body: dict[str, Any], *keys: str) -> str:
    # JSON can carry half a character, which SQL cannot.
    return bare(one_line(text_at(body, *keys).encode(errors="replace").decode()))


def _required(body: dict[str, Any], *keys: str) -> str:
    if not (text := _text(body, *keys)):
        raise Refusal("invalid_params", f"The request has no {'.'.join(keys)}.")
    return text


def _order(body: dict[str, Any]) -> resources.Order:
    """Parses a provision request. Unknown fields are ignored, as Heroku may add any."""
    try:
        pk = UUID(_required(body, "uuid"))
    except ValueError:
        raise Refusal("invalid_params", "The request's uuid is not a UUID.") from None
    return resources.Order(
        id=pk,
        name=_text(body, "name")[:MAX_NAME_LENGTH] or f"heroku-{pk.hex[:8]}",
        plan=_required(body, "plan"),
        region=_text(body, "region")[:80],
        version=_version(body),
        grant=_required(body, "oauth_grant", "code"),
        grant_expires_at=_expiry(_text(body, "oauth_grant", "expires_at")),
    )


def _version(body: dict[str, Any]) -> str:
    """Returns the requested version as text, so that one of another type does not become the default."""
    given = options.get("version") if isinstance(options := body.get("options"), dict) else None
    return "" if given is None else _text({"version": str(given)}, "version")


def _expiry(text: str) -> datetime:
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text)).tzinfo and 2000 < moment.year < 9000:
            return moment
    return timezone.now() + GRANT_LIFE


@partner_route("POST")
def provision(request: HttpRequest) -> HttpResponse:
    resource = resources.provision(_order(_body(request)))
    message = f"Your database is being created. {config.URI} is set once it is ready."
    assert resource.database
    if connects_with_tls((deployment := resource.database.deployment).tls) and config.tls_needs_file(
        deployment
    ):
        message += f" It uses TLS, and works only with this line in the app's .profile: {config.PROFILE_LINE}"
    return JsonResponse({"id": str(resource.pk), "message": message}, status=202)


@partner_route("PUT", "DELETE")
def change(request: HttpRequest, pk: UUID) -> HttpResponse:
    if request.method == "PUT":
        return JsonResponse({"message": plan_changes.change_plan(pk, _required(_body(request), "plan"))})
    try:
        resources.deprovision(pk)
    except Conflict as conflict:
        # A 422 would tell Heroku that a repeat cannot help, and the data would outlive the add-on.
        return _error(503, conflict.code, str(conflict))
    return HttpResponse(status=204)


urlpatterns = [
    path("heroku/resources", provision, name="heroku_provision"),
    path("heroku/resources/", provision),
    path("heroku/resources/<uuid:pk>", change),
    path("heroku/resources/<uuid:pk>/", change),
]
