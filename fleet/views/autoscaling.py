"""The Admin page's autoscaling."""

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
from controlplane.times.forms import DurationField
from fleet.autoscaling import bounds
from provisioning.web.admin_tab import admin_page
from provisioning.web.frame import database_with_servers


class AutoscalingForm(forms.Form):
    enabled = forms.BooleanField(label="Change the plan automatically", required=False)
    # The choices are only offered: the service says what is wrong with another.
    smallest = forms.CharField(label="Smallest plan", widget=forms.Select)
    largest = forms.CharField(label="Largest plan", widget=forms.Select)
    grow_after_minutes = DurationField("minutes", label="Grow after")
    shrink_after_minutes = DurationField("minutes", label="Shrink after")
    cool_down_minutes = DurationField("minutes", label="Cool-down")

    def __init__(self, data: Any = None, initial: dict[str, Any] | None = None) -> None:
        super().__init__(data, auto_id="autoscaling_%s", initial=initial)


@never_cache
def save(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = database_with_servers(request, pk, Role.MEMBER)
    if request.method != "POST":
        return redirect("provisioning:admin", pk)
    if (form := AutoscalingForm(request.POST)).is_valid():
        with refusals_in(form):
            row = bounds.save(user_of(request), database, **form.cleaned_data)
            messages.success(request, f"Autoscaling is on, {row}." if row.enabled else "Autoscaling is off.")
            return redirect("provisioning:admin", pk)
    return admin_page(request, database, autoscaling_form=form)


urlpatterns = [path("databases/<uuid:pk>/admin/autoscaling/", save, name="autoscaling")]
