"""The operators' pages for the catalogue of versions."""

from typing import Any

from django import forms
from django.contrib import messages
from django.forms.models import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_http_methods, require_POST

from controlplane.accounts.access import require_operator
from controlplane.accounts.models import User
from controlplane.accounts.views.conventions import posted, refusals_as_messages, refusals_in, user_of
from provisioning.catalogue import feed, version_edits
from provisioning.models.catalogue import Channel, FeedRelease, Source, Version
from provisioning.runtime import hosts
from provisioning.web.live import render_live


class VersionForm(forms.Form):
    channel = forms.ChoiceField(label="Release channel", choices=Channel.choices, required=False)
    warning = forms.CharField(
        max_length=300,
        required=False,
        help_text="Shown to whoever chooses this version. If it is withdrawn, this is the reason given.",
    )
    is_official = forms.BooleanField(
        label="Official build", required=False, help_text="From the release feed, for each host's system."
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

    def clean(self) -> dict[str, Any]:
        fields = self.cleaned_data
        return fields | {"source": Source.OFFICIAL} if fields.pop("is_official", False) else fields


class DefaultVersionForm(VersionForm):
    is_pinned = forms.BooleanField(
        label="Pinned", required=False, help_text="New databases keep getting it when a newer patch is added."
    )


class NewVersionForm(VersionForm):
    version = forms.CharField(max_length=100, help_text="Such as 8.0.23 or 8.2.0-rc1.")
    channel = forms.ChoiceField(
        label="Release channel",
        choices=[("", "Stable, unless a release candidate"), *Channel.choices[1:]],
        required=False,
    )


@require_http_methods(["GET", "HEAD", "POST"])
def versions(request: HttpRequest) -> HttpResponse:
    user, form = _operator(request), NewVersionForm(posted(request))
    if form.is_valid():
        with refusals_in(form):
            added = version_edits.add_version(user, **form.cleaned_data)
            messages.success(request, f"Added {added}. It is installed when a database first needs it.")
            return redirect("provisioning:versions")
    running = version_edits.running()
    rows = [_described(row, running) for row in Version.objects.reverse()]
    context = {"rows": rows, "form": form, "feed": feed.status()}
    return render_live(request, "provisioning/catalogue/versions.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest, version: str) -> HttpResponse:
    user, row = _operator(request), version_edits.entry(version)
    initial = model_to_dict(row) | {"is_official": row.source == Source.OFFICIAL}
    form = (DefaultVersionForm if row.is_default else VersionForm)(posted(request), initial=initial)
    if form.is_valid():
        with refusals_in(form):
            version_edits.edit_version(user, version, **form.cleaned_data)
            messages.success(request, f"Saved {row}.")
            return redirect("provisioning:versions")
    systems = sorted(FeedRelease.builds_of(row.version))
    context = _described(row, version_edits.running()) | {"form": form, "systems": systems}
    return render(request, "provisioning/catalogue/version.html", context)


@require_POST
def make_default(request: HttpRequest, version: str) -> HttpResponse:
    with refusals_as_messages(request):
        version_edits.edit_version(user_of(request), version, is_default=True)
        messages.success(request, f"{version} is now the default.")
    return redirect("provisioning:versions")


@require_POST
def delete(request: HttpRequest, version: str) -> HttpResponse:
    with refusals_as_messages(request):
        version_edits.delete_version(user_of(request), version)
        messages.success(request, f"Deleted {version}.")
    return redirect("provisioning:versions")


@require_POST
def check_releases(request: HttpRequest) -> HttpResponse:
    with refusals_as_messages(request):
        feed.request_check(user_of(request))
    return redirect("provisioning:versions")


def _operator(request: HttpRequest) -> User:
    user = user_of(request)
    require_operator(user)
    return user


def _described(row: Version, running: dict[str, int]) -> dict[str, object]:
    count = running.get(row.version, 0)
    return {
        "version": row,
        "running": count,
        "others": version_edits.deployments_using(row.version).count() - count,
        "installed": hosts.is_installed(row.version),
    }


urlpatterns = [
    path("versions/", versions, name="versions"),
    path("release-feed/check/", check_releases, name="check_releases"),
    path("versions/<version>/", edit, name="version"),
    path("versions/<version>/default/", make_default, name="version-default"),
    path("versions/<version>/delete/", delete, name="version-delete"),
]
