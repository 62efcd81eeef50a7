"""The operators' pages for plans."""

from django.contrib import messages
from django.forms.models import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from controlplane.accounts.access import require_operator
from controlplane.accounts.views.conventions import posted, refusals_as_messages, refusals_in, user_of
from provisioning.catalogue import plan_edits
from provisioning.catalogue.plan_forms import NewPlanForm, PlanForm
from provisioning.models import Plan

SHOWN_OF_ANOTHER_SIZE = 20


@require_safe
def plans(request: HttpRequest) -> HttpResponse:
    require_operator(user_of(request))
    counts = plan_edits.databases_per_plan()
    rows = [(plan, counts.get(plan.pk, 0)) for plan in Plan.objects.order_by("price", "pk")]
    return render(request, "provisioning/plans/list.html", {"rows": rows})


@require_http_methods(["GET", "HEAD", "POST"])
def add(request: HttpRequest) -> HttpResponse:
    require_operator(user_of(request))
    if (form := NewPlanForm(posted(request))).is_valid():
        with refusals_in(form):
            messages.success(request, f"Added {plan_edits.add_plan(user_of(request), **form.cleaned_data)}.")
            return redirect("provisioning:plans")
    return render(request, "provisioning/plans/plan.html", {"form": form})


@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest, slug: str) -> HttpResponse:
    require_operator(user_of(request))
    plan = plan_edits.entry(slug)
    if (form := PlanForm(posted(request), initial=model_to_dict(plan))).is_valid():
        with refusals_in(form):
            saved = plan_edits.edit_plan(user_of(request), slug, **form.cleaned_data)
            kept = " Its databases keep their size until the plan is applied to them." * (
                saved.size != plan.size
            )
            messages.success(request, f"Saved {saved}.{kept}")
            return redirect("provisioning:plans")
    behind = plan_edits.of_another_size(plan).select_related("deployment", "team").order_by("created_at")
    context = {"plan": plan, "behind": behind[:SHOWN_OF_ANOTHER_SIZE], "number_behind": behind.count()}
    return render(request, "provisioning/plans/plan.html", context | {"form": form})


@require_POST
def delete(request: HttpRequest, slug: str) -> HttpResponse:
    with refusals_as_messages(request):
        plan = plan_edits.delete_plan(user_of(request), slug)
        messages.success(request, f"Deleted the plan {plan}.")
    return redirect("provisioning:plans")


urlpatterns = [
    path("plans/", plans, name="plans"),
    path("plans/new/", add, name="new_plan"),
    path("plans/<slug:slug>/edit/", edit, name="edit_plan"),
    path("plans/<slug:slug>/delete/", delete, name="delete_plan"),
]
