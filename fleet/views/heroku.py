"""The Heroku add-on's pages: the customers' way in, and the operators' list."""

from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe

from controlplane.accounts import access
from controlplane.accounts.views.conventions import SHARED_LOGIN, refusals_as_messages, user_of
from controlplane.paging import page_of
from controlplane.refusals import Refusal
from fleet.heroku import config, resources, restrictions, sign_on
from provisioning.models import Database
from provisioning.web.live import render_live

# Heroku does not say when someone loses access, so a visit is short.
VISIT = timedelta(minutes=90)


def require_enabled() -> None:
    if not settings.HEROKU_ENABLED:
        raise Http404


@login_not_required
@csrf_exempt
@never_cache
def enter(request: HttpRequest) -> HttpResponse:
    require_enabled()
    if request.method != "POST":
        return HttpResponseNotAllowed(["POST"])
    try:
        visitor = sign_on.admit(request.POST.dict())
    except Refusal as refusal:
        return render(request, "fleet/heroku/refused.html", {"refusal": refusal}, status=refusal.status)
    auth.login(request, visitor.user)
    request.session[restrictions.MARK] = True
    request.session[SHARED_LOGIN] = not visitor.email
    request.session.set_expiry(VISIT)
    return redirect("provisioning:database", visitor.resource.database_id)


@require_safe
def listing(request: HttpRequest) -> HttpResponse:
    require_enabled()
    shows_all = "all" in request.GET
    rows = resources.listed(user_of(request), failing=not shows_all).order_by("-created_at", "pk")
    context = {"page": page_of(request, rows), "shows_all": shows_all, "add_on": settings.HEROKU_ID}
    return render_live(request, "fleet/heroku/list.html", context)


@require_POST
def push(request: HttpRequest, pk: UUID) -> HttpResponse:
    require_enabled()
    with refusals_as_messages(request):
        resources.push_again(user_of(request), pk)
        messages.success(request, f"{config.URI} is being sent to Heroku.")
    return redirect("fleet:heroku")


@require_POST
def confirm_ca_file(request: HttpRequest, pk: UUID) -> HttpResponse:
    require_enabled()
    database = access.fetch(user_of(request), Database.objects.filter(heroku_resource__isnull=False), pk)
    with refusals_as_messages(request):
        resources.confirm_ca_file(user_of(request), database)
        messages.success(request, f"{config.URI} is being sent to Heroku.")
    return redirect("provisioning:security", pk)


urlpatterns = [
    path("databases/<uuid:pk>/heroku/ca-file/", confirm_ca_file, name="heroku_ca_file"),
    path("heroku/", listing, name="heroku"),
    path("heroku/<uuid:pk>/push/", push, name="heroku_push"),
    path("heroku/sso", enter, name="heroku_sign_on"),
]
