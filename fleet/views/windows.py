"""The Admin page's maintenance window and automatic patches."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.cache import never_cache

from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import refusals_in, user_of
from controlplane.times.reader import reader_zone
from fleet import maintenance
from fleet.models import Maintenance
from fleet.rules.typed_windows import window_from
from fleet.rules.windows import DAYS
from provisioning.web.admin_tab import admin_page
from provisioning.web.forms import AS_TYPED
from provisioning.web.frame import database_with_servers


def _typed(label: str, example: str, **attributes: str) -> forms.CharField:
    widget = forms.TextInput(AS_TYPED | {"placeholder": example} | attributes)
    return forms.CharField(label=label, max_length=100, required=False, widget=widget)


class MaintenanceForm(forms.Form):
    day = forms.CharField(
        required=False,
        widget=forms.Select(choices=[("", "Any time"), *((day, day.capitalize()) for day in DAYS)]),
    )
    start = _typed("From", "22:00")
    end = _typed("Until", "02:00")
    time_zone = _typed("Time zone", "Europe/Berlin", list="time-zones")
    auto_patch = forms.BooleanField(label="Apply patches automatically", required=False)

    @classmethod
    def showing(cls, kept: Maintenance) -> "MaintenanceForm":
        initial: dict[str, Any] = {"auto_patch": kept.auto_patch, "time_zone": str(reader_zone())}
        if window := kept.window:
            initial |= window.as_text()
        return cls(initial=initial)


@never_cache
def save(request: HttpRequest, pk: UUID) -> HttpResponse:
    user, database = user_of(request), database_with_servers(request, pk, Role.MEMBER)
    if request.method != "POST":
        return redirect("provisioning:admin", pk)
    form = MaintenanceForm(request.POST)
    if form.is_valid():
        typed = dict(form.cleaned_data)
        auto_patch = typed.pop("auto_patch")
        typed["time_zone"] = typed["time_zone"] or str(reader_zone())
        with refusals_in(form):
            # "Any time" removes a window whose times are still in the form. A new one needs its day.
            is_window = typed["day"] or (typed["start"] and not maintenance.of(database).window)
            window = window_from(**typed) if is_window else None
            maintenance.set_window(user, database, window)
            maintenance.set_auto_patch(user, database, auto_patch)
            messages.success(request, f"Saved. Maintenance can begin: {window or 'at any time'}.")
            return redirect("provisioning:admin", pk)
    return admin_page(request, database, maintenance_form=form)


urlpatterns = [path("databases/<uuid:pk>/maintenance/", save, name="maintenance")]
