"""The operators' pages for campaigns."""

from collections.abc import Callable
from typing import Any
from uuid import UUID, uuid4

from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.forms.models import model_to_dict
from django.http import HttpRequest, HttpResponse, QueryDict, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from controlplane.accounts.access import require_operator
from controlplane.accounts.models import User
from controlplane.accounts.views.conventions import posted, refusals_as_messages, refusals_in, user_of
from fleet.campaigns import controls, previews, progress, reports, requests
from fleet.models import Campaign, NoticeState, TargetState
from fleet.models.campaigns import LEFT_BEHIND
from fleet.models.notices import UNREACHED
from fleet.rules.eligibility import Verdict
from fleet.views.campaign_forms import CampaignForm, LimitsForm
from provisioning.domain.versions import Series, sort_key, tidy
from provisioning.models import Channel, Version
from provisioning.runtime.fitness import usable_stable_versions
from provisioning.web.live import render_live
from provisioning.web.page_actions import requester_of

PAGE_SIZE = 25
UNREACHED_SHOWN = 5
DRAFTS, MOST_DRAFTS = "campaign_drafts", 5


@require_safe
def campaigns(request: HttpRequest) -> HttpResponse:
    require_operator(user_of(request))
    page = _page(request, Campaign.objects.select_related("requested_by").order_by("-created_at"))
    context = {"page": page, "is_live": any(not campaign.is_finished for campaign in page)}
    return render_live(request, "fleet/campaigns/list.html", context)


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def new(request: HttpRequest) -> HttpResponse:
    """Shows the form, then the preview. A POST from the preview starts the campaign."""
    require_operator(user_of(request))
    if "preview" in request.POST:
        return redirect(f"{request.path}?draft={_keep_draft(request)}")
    if request.method == "POST":
        form = CampaignForm(request.POST)
    elif draft := dict(request.session.get(DRAFTS, ())).get(request.GET.get("draft")):
        form = CampaignForm(QueryDict(draft))
    elif "patch" in request.GET:
        form = CampaignForm(initial=_suggested_patch(request.GET["patch"]))
    else:
        form = CampaignForm(initial=_suggested_change(request.GET.get("from", "")))
    if form.is_valid() and "edit" not in request.GET:
        with refusals_in(form):
            if request.method != "POST":
                return _preview(request, form)
            return redirect("fleet:campaign", requests.start(requester_of(request), **form.cleaned_data).pk)
    return render(request, "fleet/campaigns/new.html", {"form": form})


def _keep_draft(request: HttpRequest) -> str:
    """Saves the form in the session, since it may not fit in a URL, and returns its key."""
    key = uuid4().hex
    drafts = [*request.session.get(DRAFTS, ()), (key, request.POST.urlencode())]
    request.session[DRAFTS] = drafts[-MOST_DRAFTS:]
    return key


def _suggested_change(version: str) -> dict[str, Any]:
    """Suggests the newest stable release of the nearest series; an older patch only if withdrawn."""
    if not (left := Version.objects.filter(version=tidy(version) or "").first()):
        return {}
    stable = Version.objects.filter(channel=Channel.STABLE)
    floor = (
        sort_key(f"{Series.of(left.version)}.0-rc0") if left.channel == Channel.WITHDRAWN else left.sort_key
    )
    later = list(stable.filter(sort_key__gt=floor).values_list("version", flat=True))
    nearest = [release for release in later if Series.of(release) == Series.of(later[0])]
    return {"from_versions": [left.version], "version": nearest[-1] if nearest else ""}


def _suggested_patch(series: str) -> dict[str, Any]:
    """Suggests the newest usable release of a series, for every older one of it."""
    releases = Version.objects.filter(version__startswith=f"{tidy(series)}.")
    if not (newest := releases.filter(version__in=usable_stable_versions()).last()):
        return {}
    older = releases.filter(sort_key__lt=newest.sort_key).values_list("version", flat=True)
    return {"from_versions": list(older), "version": newest.version}


def _preview(request: HttpRequest, form: CampaignForm) -> HttpResponse:
    preview = previews.preview(requests.draft(**form.cleaned_data))
    worst_first = sorted(preview.candidates, key=lambda c: list(Verdict).index(c.prospect.verdict))
    context = {"form": form, "preview": preview, "campaign": preview.campaign}
    return render(request, "fleet/campaigns/preview.html", context | {"page": _page(request, worst_first)})


@require_safe
def detail(request: HttpRequest, pk: UUID) -> HttpResponse:
    campaign, state = _campaign(request, pk), request.GET.get("state", "")
    targets = progress.targets(campaign)
    if state in TargetState.values:
        targets = targets.filter(state=state)
    notices = progress.notice_counts(campaign)
    unreached = sum(counts[name] for counts in notices.values() for name in UNREACHED)
    is_sending = any(counts["pending"] or counts["retrying"] for counts in notices.values())
    context = {
        "campaign": campaign,
        "state": state,
        "page": _page_of_many(request, targets),
        "notices": notices,
        "unreached": unreached,
        "first_unreached": progress.unreached(campaign)[:UNREACHED_SHOWN] if unreached else [],
        "can_retry": campaign.state != "cancelled" and (unreached or campaign.count(*LEFT_BEHIND)),
        "is_live": not campaign.is_finished or campaign.due_at or is_sending,
    }
    return render_live(request, "fleet/campaigns/detail.html", context)


@require_safe
def notices(request: HttpRequest, pk: UUID) -> HttpResponse:
    campaign, state = _campaign(request, pk), request.GET.get("state", "")
    rows = progress.unreached(campaign) if state == "unreached" else progress.notices(campaign)
    if state in NoticeState.values:
        rows = rows.filter(state=state)
    context = {"campaign": campaign, "state": state, "page": _page_of_many(request, rows)}
    return render_live(request, "fleet/campaigns/notices.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def limits(request: HttpRequest, pk: UUID) -> HttpResponse:
    campaign = _campaign(request, pk)
    form = LimitsForm(posted(request), initial=model_to_dict(campaign, list(requests.LIMITS)))
    if form.is_valid():
        controls.set_limits(user_of(request), pk, **form.cleaned_data)
        messages.success(request, "Saved the limits.")
        return redirect("fleet:campaign", pk)
    return render(request, "fleet/campaigns/limits.html", {"campaign": campaign, "form": form})


@require_safe
def report(request: HttpRequest, pk: UUID) -> StreamingHttpResponse:
    return reports.download(_campaign(request, pk), for_spreadsheets=True)


@require_POST
def control(request: HttpRequest, pk: UUID, how: Callable[[User, UUID], Campaign]) -> HttpResponse:
    with refusals_as_messages(request):
        how(user_of(request), _campaign(request, pk).pk)
    return redirect("fleet:campaign", pk)


def _campaign(request: HttpRequest, pk: UUID) -> Campaign:
    require_operator(user_of(request))
    return get_object_or_404(Campaign.objects.select_related("requested_by"), pk=pk)


def _page(request: HttpRequest, rows: Any) -> Page:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))


def _page_of_many(request: HttpRequest, rows: QuerySet) -> Page:
    """Returns a page, reading the ids first, so that only its own rows are joined."""
    page = _page(request, rows.values_list("pk", flat=True))
    page.object_list = list(rows.filter(pk__in=list(page)))
    return page


urlpatterns = [
    path("campaigns/", campaigns, name="campaigns"),
    path("campaigns/new/", new, name="new_campaign"),
    path("campaigns/<uuid:pk>/", detail, name="campaign"),
    path("campaigns/<uuid:pk>/notices/", notices, name="campaign_notices"),
    path("campaigns/<uuid:pk>/limits/", limits, name="campaign_limits"),
    path("campaigns/<uuid:pk>/report/", report, name="campaign_report"),
    *(
        path(f"campaigns/<uuid:pk>/{how.__name__}/", control, {"how": how}, name=f"{how.__name__}_campaign")
        for how in (controls.pause, controls.resume, controls.cancel, controls.retry)
    ),
]
