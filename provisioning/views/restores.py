"""The forms that make a new database from this one: restore and clone."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import posted, refusals_in, user_of
from provisioning.models import Database, Plan
from provisioning.services import backups, catalogue, restores
from provisioning.views.databases import FRAMED
from provisioning.views.forms import AS_TYPED
from provisioning.views.starting import start


def backed_up_database(request: HttpRequest, pk: UUID, role: Role) -> Database:
    """A deleted one too, whose backups outlast it."""
    return access.fetch(user_of(request), FRAMED.filter(is_scratch=False), pk, role)


class SiblingForm(forms.Form):
    name = forms.CharField(label="Name of the new database", widget=forms.TextInput(AS_TYPED))
    plan = forms.CharField(widget=forms.Select)

    def __init__(self, data: Any, source: Database, suffix: str, **initial: Any) -> None:
        name = source.name if source.deleted_at else f"{source.name[:50]}-{suffix}"
        super().__init__(data, initial={"name": name, "plan": source.plan and source.plan.slug} | initial)
        self.fields["plan"].widget.choices = Plan.objects.values_list("slug", "name")


class BackupForm(SiblingForm):
    backup = forms.UUIDField(widget=forms.Select)


class MomentForm(SiblingForm):
    at = forms.CharField(
        label="Time",
        max_length=80,
        help_text="UTC, unless you add an offset such as +01:00. Writes up to this instant are included.",
        widget=forms.TextInput(AS_TYPED),
    )


class CloneForm(SiblingForm):
    version = forms.CharField(widget=forms.Select, required=False)

    def __init__(self, data: Any, source: Database) -> None:
        super().__init__(data, source, "clone", version="")
        if source.over_quota_since:  # It would not fit in another sandbox.
            self.initial["plan"] = Plan.objects.filter(sandboxes=0).values_list("slug", flat=True).first()
        others = catalogue.selectable().exclude(version=source.deployment.version).reverse()
        self.fields["version"].widget.choices = [
            ("", f"{source.deployment.version} (the same)"),
            *((version.version, f"{version} ({version.channel})") for version in others),
        ]


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def restore(request: HttpRequest, pk: UUID) -> HttpResponse:
    source = backed_up_database(request, pk, Role.MEMBER)
    form: SiblingForm
    if "backup" in request.GET:
        form = BackupForm(posted(request), source, "restored", backup=request.GET["backup"])
        form.fields["backup"].widget.choices = [(b.pk, f"{b} ({b.version})") for b in source.backups.good()]
    else:
        form = MomentForm(posted(request), source, "restored", at=f"{timezone.now():%Y-%m-%d %H:%M:%S}")
    form.order_fields(["backup", "at"])
    if form.is_valid():
        with refusals_in(form):
            return start(request, lambda by: restores.restore(by, source, **form.cleaned_data))
    context = {
        "database": source,
        "tab": "backups",
        "form": form,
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
            return start(request, lambda by: restores.clone(by, source, **form.cleaned_data))
    return render(
        request, "provisioning/backups/clone.html", {"database": source, "tab": "backups", "form": form}
    )
