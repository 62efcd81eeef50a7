"""The operators' Fleet page: the first rows of each list, or with `?list=` all of one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import path, reverse
from django.views.decorators.http import require_safe

from alerts.views.alerts import most_urgent_first, shown_to
from controlplane.accounts.access import require_operator
from controlplane.accounts.models import User
from controlplane.accounts.views.conventions import user_of
from controlplane.paging import PAGE_SIZE
from fleet import overview
from provisioning.web.live import render_live

FIRST_ROWS = 5


@dataclass(frozen=True)
class Card:
    # Names its template of a row, in templates/fleet/overview/.
    key: str
    title: str
    if_empty: str
    rows: Callable[[User], QuerySet[Any] | list[Any]]
    # Another page that lists all of its rows.
    page_name: str = ""

    @property
    def template(self) -> str:
        return f"fleet/overview/{self.key}.html"

    @property
    def url(self) -> str:
        return reverse(self.page_name) if self.page_name else f"{reverse('fleet:overview')}?list={self.key}"


SECTIONS = {
    "Needs attention": [
        Card(
            "alerts",
            "Open alerts",
            "No alert is open.",
            lambda user: most_urgent_first(shown_to(user)),
            "alerts:open",
        ),
        Card(
            "failures",
            "Failed or stuck operations",
            "None is stuck, and none failed in the last 24 hours.",
            lambda _: overview.troubled_operations(),
        ),
        Card(
            "backups", "Late backups", "Every scheduled backup is on time.", lambda _: overview.late_backups()
        ),
    ],
    "Running": [
        Card(
            "operations", "Operations", "No operation is running.", lambda _: overview.unfinished_operations()
        ),
        Card(
            "campaigns",
            "Campaigns",
            "No campaign is running.",
            lambda _: overview.unfinished_campaigns(),
            "fleet:campaigns",
        ),
    ],
    "Versions and capacity": [
        Card(
            "versions", "Versions in use", "No deployment is running.", lambda _: overview.versions_in_use()
        ),
        Card(
            "hosts",
            "Memory on hosts",
            "No host has registered.",
            lambda _: overview.room_on_hosts(),
            "provisioning:hosts",
        ),
    ],
}
CARDS = {card.key: card for cards in SECTIONS.values() for card in cards}


@require_safe
def fleet(request: HttpRequest) -> HttpResponse:
    require_operator(user := user_of(request))
    if "list" not in request.GET:
        sections = {
            title: [(card, Paginator(card.rows(user), FIRST_ROWS).page(1)) for card in cards]
            for title, cards in SECTIONS.items()
        }
        return render_live(request, "fleet/overview/page.html", {"sections": sections})
    if not (card := CARDS.get(request.GET["list"])):
        raise Http404
    page = Paginator(card.rows(user), PAGE_SIZE).get_page(request.GET.get("page"))
    return render_live(request, "fleet/overview/page.html", {"card": card, "page": page})


urlpatterns = [path("fleet/", fleet, name="overview")]
