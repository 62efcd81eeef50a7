"""The operators' pages for hosts."""

from collections.abc import Callable

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.forms.models import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from controlplane.accounts.access import require_operator
from controlplane.accounts.models import User
from controlplane.accounts.views.conventions import posted, refusals_as_messages, refusals_in, user_of
from provisioning.hosts import edits, limitations, reports
from provisioning.models import Host
from provisioning.web.live import render_live

PAGE_SIZE = 50


class HostForm(forms.Form):
    name = forms.CharField(max_length=1000)
    zone = forms.CharField(
        max_length=1000,
        required=False,
        help_text="Give the same zone to hosts that can fail together, such as those in one rack. "
        "Changing it does not move existing members.",
    )
    capacity_mb = forms.IntegerField(
        label="Capacity (MB)",
        min_value=0,
        required=False,
        help_text="The memory that members may use. Leave it empty for no limit.",
    )


def host_named(request: HttpRequest, pk: str) -> Host:
    require_operator(user_of(request))
    return get_object_or_404(Host, pk=pk)


@require_safe
def listing(request: HttpRequest) -> HttpResponse:
    require_operator(user_of(request))
    page = Paginator(Host.objects.order_by("name", "pk"), PAGE_SIZE).get_page(request.GET.get("page"))
    context = {"page": page, "hosts": reports.with_load(list(page)), "limits": limitations.limits()}
    return render_live(request, "provisioning/hosts/list.html", context)


@require_safe
def detail(request: HttpRequest, pk: str) -> HttpResponse:
    host = reports.with_load([host_named(request, pk)])[0]
    page = Paginator(reports.members_of(host), PAGE_SIZE).get_page(request.GET.get("page"))
    residents = reports.residents(host, list(page))
    context = {
        "host": host,
        "page": page,
        "residents": residents,
        "has_failed_moves": any(resident.drain_state == "failed" for resident in residents),
        "progress": reports.progress(host),
        "why_not_removable": edits.why_not_removable(host),
    }
    return render_live(request, "provisioning/hosts/detail.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest, pk: str) -> HttpResponse:
    host = host_named(request, pk)
    form = HostForm(posted(request), initial=model_to_dict(host))
    if form.is_valid():
        with refusals_in(form):
            messages.success(request, f"Saved {edits.edit(user_of(request), host, form.cleaned_data)}.")
            return redirect("provisioning:host", pk)
    return render(request, "provisioning/hosts/edit.html", {"host": host, "form": form})


@require_POST
def act(request: HttpRequest, pk: str, how: Callable[[User, Host], Host]) -> HttpResponse:
    host = host_named(request, pk)
    with refusals_as_messages(request):
        how(user_of(request), host)
    return redirect("provisioning:host", pk)


@require_POST
def remove(request: HttpRequest, pk: str) -> HttpResponse:
    host = host_named(request, pk)
    with refusals_as_messages(request):
        edits.remove(user_of(request), host)
        messages.success(request, f"Removed {host}.")
        return redirect("provisioning:hosts")
    return redirect("provisioning:host", pk)


urlpatterns = [
    path("hosts/", listing, name="hosts"),
    path("hosts/<slug:pk>/", detail, name="host"),
    path("hosts/<slug:pk>/edit/", edit, name="edit_host"),
    path("hosts/<slug:pk>/drain/", act, {"how": edits.drain}, name="drain_host"),
    path("hosts/<slug:pk>/undrain/", act, {"how": edits.undrain}, name="undrain_host"),
    path("hosts/<slug:pk>/write-off/", act, {"how": edits.write_off}, name="write_off_host"),
    path("hosts/<slug:pk>/remove/", remove, name="remove_host"),
]
