"""The operators' pages for the catalogue of versions."""

from collections.abc import Callable
from functools import partial

from django import forms
from django.conf import settings
from django.contrib import messages
from django.forms.models import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_http_methods, require_POST

from controlplane.accounts.access import require_operator
from controlplane.accounts.models import User
from controlplane.accounts.views.conventions import user_of
from controlplane.refusals import Refusal
from provisioning.drivers.programs import is_installed
from provisioning.models.catalogue import Channel, Version
from provisioning.services import catalogue_edits
from provisioning.services.catalogue import release_of


class VersionForm(forms.Form):
    channel = forms.ChoiceField(choices=Channel.choices, required=False)
    warning = forms.CharField(
        max_length=300,
        required=False,
        help_text="Shown to whoever chooses this version. If it is withdrawn, this is the reason given.",
    )
    url = forms.CharField(label="Tarball URL", max_length=1000, required=False)
    sha256 = forms.CharField(
        label="Tarball SHA-256",
        max_length=1000,
        required=False,
        help_text="A line of a .sha256 file will do.",
    )
    folder = forms.CharField(
        max_length=1000, required=False, help_text="A folder on the host that holds bin/mongod or mongod."
    )


class NewVersionForm(VersionForm):
    version = forms.CharField(max_length=100, help_text="Such as 8.0.23 or 8.2.0-rc1.")
    channel = forms.ChoiceField(
        choices=[("", "Stable, unless a release candidate"), *Channel.choices[1:]], required=False
    )


@require_http_methods(["GET", "HEAD", "POST"])
def versions(request: HttpRequest) -> HttpResponse:
    add = partial(catalogue_edits.add_version, _operator(request))
    form = NewVersionForm(request.POST if request.method == "POST" else None)
    if added := _submit(form, add):
        messages.success(request, f"Added {added}. It is installed when a database first needs it.")
        return redirect("provisioning:versions")
    running = catalogue_edits.running()
    rows = [_described(row, running) for row in Version.objects.reverse()]
    return render(request, "provisioning/catalogue/versions.html", {"rows": rows, "form": form})


@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest, version: str) -> HttpResponse:
    change = partial(catalogue_edits.edit_version, _operator(request), version)
    row = catalogue_edits.entry(version)
    form = VersionForm(request.POST if request.method == "POST" else None, initial=model_to_dict(row))
    if _submit(form, change):
        messages.success(request, f"Saved {row}.")
        return redirect("provisioning:versions")
    context = _described(row, catalogue_edits.running()) | {"form": form}
    return render(request, "provisioning/catalogue/version.html", context)


@require_POST
def make_default(request: HttpRequest, version: str) -> HttpResponse:
    action = partial(catalogue_edits.edit_version, _operator(request), version, is_default=True)
    return _act(request, action, f"{version} is now the default.")


@require_POST
def delete(request: HttpRequest, version: str) -> HttpResponse:
    action = partial(catalogue_edits.delete_version, _operator(request), version)
    return _act(request, action, f"Deleted {version}.")


def _operator(request: HttpRequest) -> User:
    user = user_of(request)
    require_operator(user)
    return user


def _described(row: Version, running: dict[str, int]) -> dict[str, object]:
    return {
        "version": row,
        "users": catalogue_edits.users_of(row.version).count(),
        "running": running.get(row.version, 0),
        "installed": is_installed(settings.HOME, release_of(row.version)),
    }


def _submit(form: forms.Form, save: Callable[..., Version]) -> Version | None:
    try:
        return save(**form.cleaned_data) if form.is_valid() else None
    except Refusal as refusal:
        form.add_error(refusal.field if refusal.field in form.fields else None, str(refusal))
        return None


def _act(request: HttpRequest, action: Callable[[], object], done: str) -> HttpResponse:
    try:
        action()
        messages.success(request, done)
    except Refusal as refusal:
        messages.error(request, str(refusal))
    return redirect("provisioning:versions")


urlpatterns = [
    path("versions/", versions, name="versions"),
    path("versions/<version>/", edit, name="version"),
    path("versions/<version>/default/", make_default, name="version-default"),
    path("versions/<version>/delete/", delete, name="version-delete"),
]
