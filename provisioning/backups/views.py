"""The Backups page, and what can be done to a backup."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count, Max, Sum
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import refusals_as_messages, refusals_in, user_of
from controlplane.paging import PAGE_SIZE
from controlplane.times.forms import DurationField
from provisioning.backups import services
from provisioning.backups.downloads import download_response
from provisioning.models import (
    Backup,
    BackupPolicy,
    Database,
    DeploymentState,
    Operation,
    OperationKind,
    OperationState,
)
from provisioning.runtime.operations import Requester
from provisioning.web.frame import backed_up_database
from provisioning.web.live import render_live
from provisioning.web.page_actions import start


def _policy_field(name: str, label: str, help_text: str) -> DurationField:
    low, high = services.LIMITS[name]
    unit = name.rpartition("_")[2]
    return DurationField(unit, label=label, min_value=low, max_value=high, help_text=help_text)


class PolicyForm(forms.Form):
    every_hours = _policy_field(
        "every_hours", "Back up every", "0 turns off scheduled backups and point-in-time restore."
    )
    keep_days = _policy_field(
        "keep_days",
        "Keep backups for",
        "Counted from when the next backup is taken, so the newest one is always kept.",
    )
    drill_every_days = _policy_field("drill_every_days", "Test a restore every", "0 turns test restores off.")
    point_in_time = forms.BooleanField(label="Capture the oplog, for point-in-time restore", required=False)

    def __init__(self, database: Database, data: Any = None, **options: Any) -> None:
        super().__init__(data, **options)
        if not database.has_oplog:
            del self.fields["point_in_time"]
            self.fields["every_hours"].help_text = "0 turns the schedule off."
        if database.is_sandbox:
            hint = f"{services.SANDBOX_EVERY_HOURS} hours or more. 0 turns the schedule off."
            self.fields["every_hours"].help_text = hint


@never_cache
@require_safe
def tab(request: HttpRequest, pk: UUID) -> HttpResponse:
    return _page(request, backed_up_database(request, pk, Role.VIEWER))


def _page(request: HttpRequest, database: Database, form: PolicyForm | None = None) -> HttpResponse:
    user, good = user_of(request), database.backups.good()
    policy = BackupPolicy.objects.filter(pk=database.pk).first()
    context = {
        "database": database,
        "tab": "backups",
        "policy": policy,
        "policy_form": form or PolicyForm(database, initial=forms.model_to_dict(policy) if policy else {}),
        "page": Paginator(good, PAGE_SIZE).get_page(request.GET.get("page")),
        "newest": good.first(),
        "proven_at": good.sound().aggregate(at=Max("proven_at"))["at"],
        "stored_bytes": sum(
            rows.aggregate(size=Sum("stored_bytes", default=0))["size"]
            for rows in (good, database.oplog_slices)
        ),
        "window": services.window_of(database),
        "failures": list(
            filter(None, (_failure(database, k) for k in (OperationKind.BACKUP, OperationKind.DRILL)))
        ),
        "last_backup_days": settings.LAST_BACKUP_DAYS,
        "is_ready": database.state == DeploymentState.READY,
        "may_change": access.may(user, Role.MEMBER, database.team_id),
        "may_delete": access.may(user, Role.OWNER, database.team_id),
    }
    url = reverse("provisioning:backups", args=[database.pk])
    return render_live(request, "provisioning/backups/tab.html", context, url)


def _failure(database: Database, kind: OperationKind) -> Operation | None:
    """Returns the last failed operation of this kind, unless a later one has succeeded."""
    ended = database.operations.filter(kind=kind, state__in=[OperationState.SUCCEEDED, OperationState.FAILED])
    last = ended.order_by("created_at").last()
    return last if last and last.state == OperationState.FAILED else None


@never_cache
def policy(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = backed_up_database(request, pk, Role.MEMBER)
    if request.method != "POST":
        return redirect("provisioning:backups", pk)
    if (form := PolicyForm(database, request.POST)).is_valid():
        with refusals_in(form):
            services.change_policy(user_of(request), database, form.cleaned_data)
            messages.success(request, "Saved the backup policy.")
            return redirect("provisioning:backups", pk)
    return _page(request, database, form)


def back_up(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = backed_up_database(request, pk, Role.MEMBER)
    return _start(request, pk, lambda by: services.back_up(by, database))


def read(request: HttpRequest, pk: UUID, how: Callable[[Requester, Backup], Operation]) -> HttpResponse:
    backup = _backup(request, pk, Role.MEMBER)
    return _start(request, backup.database_id, lambda by: how(by, backup))


def _start(request: HttpRequest, database_id: UUID, work: Callable[[Requester], Operation]) -> HttpResponse:
    if request.method == "POST":
        with refusals_as_messages(request):
            return start(request, work)
    return redirect("provisioning:backups", database_id)


def _backup(request: HttpRequest, pk: UUID, role: Role) -> Backup:
    return access.fetch(user_of(request), Backup.objects.good().select_related("database"), pk, role)


@require_safe
def download(request: HttpRequest, pk: UUID) -> HttpResponseBase:
    backup = _backup(request, pk, Role.MEMBER)
    with refusals_as_messages(request):
        return download_response(user_of(request), backup)
    return redirect("provisioning:backups", backup.database_id)


def delete(request: HttpRequest, pk: UUID) -> HttpResponse:
    backup = _backup(request, pk, Role.OWNER)
    if request.method == "POST":
        with refusals_as_messages(request):
            services.delete(user_of(request), backup)
            messages.success(request, f"Deleted the backup of {backup}.")
    return redirect("provisioning:backups", backup.database_id)


@never_cache
@require_safe
def deleted(request: HttpRequest) -> HttpResponse:
    kept = Database.objects.filter(
        deleted_at__isnull=False, backups__state="good", backups__part=""
    ).select_related("team")
    rows: Any = kept.annotate(kept_until=Max("backups__kept_until"), count=Count("backups"))
    page = Paginator(access.visible_to(user_of(request), rows).order_by("-deleted_at"), PAGE_SIZE)
    return render(
        request, "provisioning/backups/deleted.html", {"page": page.get_page(request.GET.get("page"))}
    )


urlpatterns = [
    path("databases/deleted/", deleted, name="deleted_databases"),
    path("databases/<uuid:pk>/backups/", tab, name="backups"),
    path("databases/<uuid:pk>/backups/now/", back_up, name="back_up"),
    path("databases/<uuid:pk>/backups/policy/", policy, name="backup_policy"),
    path("backups/<uuid:pk>/drill/", read, {"how": services.drill}, name="drill"),
    path(
        "backups/<uuid:pk>/prepare-download/",
        read,
        {"how": services.prepare_download},
        name="prepare_download",
    ),
    path("backups/<uuid:pk>/download/", download, name="download"),
    path("backups/<uuid:pk>/delete/", delete, name="delete_backup"),
]
