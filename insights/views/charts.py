"""A database's Charts page."""

import json
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRefresh

from controlplane.accounts.models import Role
from controlplane.refusals import Refusal
from insights.api.charts import ChartsSerializer
from insights.charts.ranges import RANGES
from insights.charts.report import report
from provisioning.web.frame import live_database

MOST_SIZES = 20


@require_safe
def tab(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = live_database(request, pk, Role.VIEWER)
    try:
        shown = report(database, *(request.GET.get(name, "") for name in ("range", "statistic", "member")))
    except Refusal as refusal:
        # A bookmark, or a page left open, can outlive its member.
        if "HX-Request" in request.headers:
            return HttpResponseClientRefresh()
        messages.error(request, str(refusal))
        return redirect("insights:charts", pk)
    context = {
        "database": database,
        "tab": "charts",
        "report": shown,
        "data": json.dumps(ChartsSerializer(shown).data, separators=(",", ":")),
        "ranges": RANGES,
        "largest": shown.sizes[:MOST_SIZES],
        "refresh_seconds": min(RANGES[shown.range].step, 300),
    }
    return render(request, "insights/charts.html", context)
