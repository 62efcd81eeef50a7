"""A database's Slow operations page, and the profiler's switch."""

from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import refusals_as_messages, user_of
from controlplane.refusals import Refusal
from insights.advice.comparison import Comparison
from insights.advice.report import advise, recorded
from insights.profiler import services
from insights.views.choice import chosen_database, paths
from insights.views.index_forms import ProfilerForm
from insights.views.indexes import IDLE_POLL_SECONDS, back, common_context
from provisioning.web.live import render_live

SHAPES_PER_PAGE = 25
COMPARISONS_SHOWN = 10


@require_safe
def tab(request: HttpRequest, pk: UUID, namespace: str = "") -> HttpResponse:
    database = chosen_database(request, pk, namespace, Role.VIEWER)
    context = common_context(request, database, "slow")
    try:
        context["advice"] = advise(database, slow_only=True)
    except Refusal as refusal:
        context["refusal"] = refusal
    improved = recorded(database).exclude(improved_at=None).order_by("-improved_at")[:COMPARISONS_SHOWN]
    context["comparisons"] = [Comparison.of(row) for row in improved]
    context["page"] = Paginator(recorded(database), SHAPES_PER_PAGE).get_page(request.GET.get("page"))
    seconds = 1 if context["building"] else 3 if context["profiler"].enabled else IDLE_POLL_SECONDS
    return render_live(request, "insights/slow/tab.html", context, seconds=seconds)


def switch(request: HttpRequest, pk: UUID, namespace: str = "") -> HttpResponse:
    user, database = user_of(request), chosen_database(request, pk, namespace, Role.MEMBER)
    if request.method == "POST":
        form = ProfilerForm(request.POST)
        with refusals_as_messages(request):
            if "off" in request.POST:
                services.switch(user, database, False)
            elif form.is_valid():
                services.switch(user, database, True, **form.cleaned_data)
            else:
                for name, errors in form.errors.items():
                    messages.error(request, f"{form[name].label}: {errors[0]}")
    return back(request, database)


def clear(request: HttpRequest, pk: UUID, namespace: str = "") -> HttpResponse:
    database = chosen_database(request, pk, namespace, Role.MEMBER)
    if request.method == "POST":
        with refusals_as_messages(request):
            services.clear(user_of(request), database)
    return back(request, database)


urlpatterns = [
    *paths("slow/", tab, "slow_operations"),
    *paths("slow/clear/", clear, "clear_slow_operations"),
    *paths("profiler/", switch, "profiler"),
]
