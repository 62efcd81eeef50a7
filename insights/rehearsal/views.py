"""The page that asks how to rehearse a version change."""

from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import posted, refusals_in
from controlplane.times.forms import DurationField
from insights.rehearsal import services
from insights.rehearsal.params import MAX_SECONDS, MIN_SECONDS, USUAL_SECONDS
from provisioning.web.frame import database_with_servers
from provisioning.web.page_actions import start


class RehearseForm(forms.Form):
    record_reads = forms.BooleanField(
        required=False,
        label="Record my application's reads, with the values in them, and replay them on the copy",
    )
    record_seconds = DurationField(
        "seconds",
        label="Record for",
        min_value=MIN_SECONDS,
        max_value=MAX_SECONDS,
        initial=USUAL_SECONDS,
        required=False,
        help_text="If you tick the box, recording begins once the copy is ready. Use your application then.",
    )


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def rehearse(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = database_with_servers(request, pk, Role.MEMBER)
    version = request.POST.get("version") or request.GET.get("version")
    if not version:
        return redirect("provisioning:admin", pk)
    form = RehearseForm(posted(request))
    if form.is_valid():
        given = form.cleaned_data if form.cleaned_data["record_reads"] else {}
        with refusals_in(form):
            return start(request, lambda by: services.rehearse(by, database.deployment, version, **given))
    context = {"database": database, "tab": "admin", "form": form, "version": version}
    return render(request, "insights/rehearsal/options.html", context)


urlpatterns = [path("databases/<uuid:pk>/admin/rehearse/", rehearse, name="rehearse")]
