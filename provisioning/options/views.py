"""Pages for server options: a customer's change and its review, and the operators' allowed list."""

from uuid import UUID

from django.contrib import messages
from django.forms.models import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from controlplane.accounts.access import require_operator
from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import posted, refusals_as_messages, refusals_in, user_of
from provisioning.domain.allowed_options import covers
from provisioning.models import Database, Version
from provisioning.models.options import AllowedOption
from provisioning.options import allowed as allowed_options
from provisioning.options import services
from provisioning.options.forms import AllowedOptionForm, NewAllowedOptionForm, OptionsForm
from provisioning.web.frame import live_database
from provisioning.web.page_actions import start


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def choose(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Previews a change of options on GET, and starts it on POST."""
    database = live_database(request, pk, Role.MEMBER)
    with refusals_as_messages(request):
        return _review(request, database, services.settings_of(database))
    return redirect("provisioning:admin", pk)


def _review(request: HttpRequest, database: Database, settings: list[services.Setting]) -> HttpResponse:
    form, proposal = OptionsForm(posted(request) or request.GET or None, settings), None
    if form.is_valid():
        with refusals_in(form):
            if request.method == "POST":
                # Allow a restart only if the page announced one.
                announced = bool(request.POST.get("restarts"))
                return start(request, lambda by: services.choose(by, database, form.given, announced))
            proposal = services.propose(database, form.given)
    # Show the current value of a field that was not sent. A blank would reset the option.
    if form.is_bound:
        form.data = {name: field.initial for name, field in form.fields.items()} | dict(form.data.items())
    context = {"database": database, "tab": "admin", "form": form, "proposal": proposal}
    return render(request, "provisioning/options/review.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def allowed(request: HttpRequest) -> HttpResponse:
    require_operator(user := user_of(request))
    form = NewAllowedOptionForm(posted(request))
    if form.is_valid():
        with refusals_in(form):
            messages.success(request, f"Allowed {allowed_options.allow(user, **form.cleaned_data)}.")
            return redirect("provisioning:allowed_options")
    rows = list(AllowedOption.objects.all())
    versions = Version.objects.values_list("version", flat=True)
    uncovered = [version for version in versions if not any(covers(row.versions, version) for row in rows)]
    return render(
        request, "provisioning/options/allowed.html", {"rows": rows, "form": form, "bare": uncovered}
    )


@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest, name: str) -> HttpResponse:
    require_operator(user := user_of(request))
    row = allowed_options.entry(name)
    form = AllowedOptionForm(posted(request), initial=model_to_dict(row))
    if form.is_valid():
        with refusals_in(form):
            messages.success(request, f"Saved {allowed_options.edit(user, name, **form.cleaned_data)}.")
            return redirect("provisioning:allowed_options")
    return render(request, "provisioning/options/edit.html", {"option": row, "form": form})


@require_POST
def delete(request: HttpRequest, name: str) -> HttpResponse:
    allowed_options.delete(user_of(request), name)
    messages.success(request, f"Deleted {name}.")
    return redirect("provisioning:allowed_options")


urlpatterns = [
    path("databases/<uuid:pk>/admin/options/", choose, name="options"),
    path("allowed-options/", allowed, name="allowed_options"),
    path("allowed-options/<name>/", edit, name="allowed_option"),
    path("allowed-options/<name>/delete/", delete, name="delete_allowed_option"),
]
