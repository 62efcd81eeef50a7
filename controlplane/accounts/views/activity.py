from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from controlplane.accounts.activity import EventFilter, events_for
from controlplane.accounts.services.teams import choices_for
from controlplane.accounts.views.conventions import user_of
from controlplane.paging import page_of


@require_safe
def activity(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    events = EventFilter(request.GET, events_for(user))
    if not events.is_valid():
        raise Http404
    context = {
        "page": page_of(request, events.qs),
        "teams": choices_for(user, events.form.cleaned_data["team"]),
        "chosen": events.form.cleaned_data,
    }
    return render(request, "accounts/activity.html", context)
