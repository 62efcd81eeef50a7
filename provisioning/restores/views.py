"""The forms that make a new database from this one: restore and clone."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import posted, refusals_in, user_of
from controlplane.times.reader import as_read
from provisioning.backups import services as backups
from provisioning.models import Database
from provisioning.restores import collection_views, expiry_views, in_place_views, services
from provisioning.restores.forms import MomentFields
from provisioning.runtime.operations import DryRun, Requester
from provisioning.web.forms import CloneForm, SiblingForm
from provisioning.web.frame import backed_up_database
from provisioning.web.page_actions import start


class BackupForm(SiblingForm):
    backup = forms.UUIDField(widget=forms.Select)


class MomentForm(SiblingForm, MomentFields):
    pass


def _unconfirmed_moment(request: HttpRequest, source: Database, given: dict[str, Any]) -> datetime | None:
    """Returns the parsed restore time for the user to confirm, or None if there is nothing to confirm."""
    if "at" not in given:
        return None
    moment = given["at"]
    if request.POST.get("confirmed") == moment.isoformat():
        return None
    # What would be refused is refused now, and not after the confirmation.
    with suppress(DryRun):
        services.restore(Requester(user_of(request), dry_run=True), source, **given)
    return moment


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def restore(request: HttpRequest, pk: UUID) -> HttpResponse:
    source = backed_up_database(request, pk, Role.MEMBER)
    form: SiblingForm
    if "backup" in request.GET:
        form = BackupForm(posted(request), source, "restored", backup=request.GET["backup"])
        form.fields["backup"].widget.choices = [(b.pk, f"{b} ({b.version})") for b in source.backups.good()]
    else:
        form = MomentForm(posted(request), source, "restored")
    form.order_fields(["backup", "at", "time_zone"])
    moment = None
    if form.is_valid():
        with refusals_in(form):
            if not (moment := _unconfirmed_moment(request, source, form.cleaned_data)):
                return start(request, lambda by: services.restore(by, source, **form.cleaned_data))
    context = {
        "database": source,
        "tab": "backups",
        "form": form,
        "review": moment
        and {"iso": moment.isoformat(), "words": as_read(moment), "utc": moment.astimezone(UTC)},
        "policy": getattr(source, "backup_policy", None),
        "window": backups.window_of(source) if "at" in form.fields else None,
    }
    return render(request, "provisioning/backups/restore.html", context)


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def clone(request: HttpRequest, pk: UUID) -> HttpResponse:
    source = backed_up_database(request, pk, Role.MEMBER)
    form = CloneForm(posted(request), source)
    if form.is_valid():
        with refusals_in(form):
            return start(request, lambda by: services.clone(by, source, **form.cleaned_data))
    return render(
        request, "provisioning/backups/clone.html", {"database": source, "tab": "backups", "form": form}
    )


urlpatterns = [
    path("databases/<uuid:pk>/backups/restore/", restore, name="restore"),
    path("databases/<uuid:pk>/backups/restore-in-place/", in_place_views.page, name="restore_in_place"),
    path(
        "databases/<uuid:pk>/backups/restore-collections/", collection_views.page, name="restore_collections"
    ),
    path("databases/<uuid:pk>/backups/clone/", clone, name="clone"),
    path("databases/<uuid:pk>/backups/expiry/", expiry_views.page, name="expiry"),
    path("databases/<uuid:pk>/backups/expiry/resume/", expiry_views.resume, name="resume_expiry"),
]
