"""The menu of a database's tabs: a side bar on a wide screen, and one drop-down on a narrow one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django import template
from django.urls import NoReverseMatch, reverse

from provisioning.models import Database

register = template.Library()


@dataclass(frozen=True)
class Tab:
    # What a view passes as `tab`.
    key: str
    label: str
    url_name: str
    applies_to: Callable[[Database], bool] = lambda database: True

    def url(self, database: Database) -> str:
        try:
            return reverse(self.url_name, args=database.url_args)
        except NoReverseMatch:
            # This tab is about the whole deployment, whichever of its MongoDB databases is chosen.
            return reverse(self.url_name, args=[database.pk])


def _is_managed(database: Database) -> bool:
    return database.deployment.managed


def _is_managed_cluster(database: Database) -> bool:
    return _is_managed(database) and database.deployment.is_sharded


def _is_managed_unsharded(database: Database) -> bool:
    return _is_managed(database) and not database.deployment.is_sharded


SECTIONS = {
    "": [Tab("overview", "Overview", "provisioning:database")],
    "Data": [
        Tab("console", "Console", "insights:console", _is_managed),
        Tab("indexes", "Indexes", "insights:indexes", _is_managed_unsharded),
        Tab("sandboxes", "Sandboxes", "provisioning:sandboxes", lambda database: database.holds_sandboxes),
    ],
    "Monitoring": [
        Tab("charts", "Charts", "insights:charts"),
        Tab("slow", "Slow operations", "insights:slow_operations", _is_managed_unsharded),
        Tab("activity", "Running operations", "insights:activity", _is_managed_unsharded),
        Tab("logs", "Logs", "insights:logs", _is_managed),
        Tab("alerts", "Alerts", "alerts:database"),
    ],
    "Protection": [
        Tab("backups", "Backups", "provisioning:backups", _is_managed),
        Tab("users", "Users", "provisioning:users", _is_managed),
        Tab("security", "Security", "provisioning:security", _is_managed),
    ],
    "Deployment": [
        Tab("members", "Members", "provisioning:members", lambda database: not database.is_sandbox),
        Tab("shards", "Shards", "provisioning:shards", _is_managed_cluster),
        Tab("admin", "Admin", "provisioning:admin"),
    ],
}


@register.inclusion_tag("provisioning/parts/menu.html")
def database_menu(database: Database, current: str) -> dict[str, Any]:
    links = {
        title: [(tab, tab.url(database)) for tab in tabs if tab.applies_to(database)]
        for title, tabs in SECTIONS.items()
    }
    return {
        "sections": [(title, own) for title, own in links.items() if own],
        "current": next((tab for tabs in SECTIONS.values() for tab in tabs if tab.key == current), None),
    }
