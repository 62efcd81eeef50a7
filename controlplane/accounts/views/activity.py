from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from controlplane.accounts.activity import EventFilter, events_for
from controlplane.accounts.services.teams import teams_for
from controlplane.accounts.views.conventions import user_of


@require_safe
def activity(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    events = EventFilter(request.GET, events_for(user))
    if not events.is_valid():
        raise Http404
    context = {
        "page": Paginator(events.qs, 50).get_page(request.GET.get("page")),
        "teams": teams_for(user).order_by("name"),
        "chosen": events.form.cleaned_data,
    }
    return render(request, "accounts/activity.html", context)
