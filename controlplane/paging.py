"""Pages of a list that is too long to count at every request."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q, QuerySet
from django.http import HttpRequest

PAGE_SIZE = 50
LAST_PAGE = 10_000


class Page(list[Any]):
    """The part of Django's Page that partials/pages.html needs."""

    def __init__(self, rows: Sequence[Any], number: int, has_next: bool) -> None:
        super().__init__(rows)
        self.number, self.has_next, self.has_previous = number, has_next, number > 1
        self.next_page_number, self.previous_page_number = number + 1, number - 1
        self.has_other_pages = self.has_next or self.has_previous


def page_of(
    request: HttpRequest, rows: QuerySet[Any], size: int = PAGE_SIZE, matching: Q | None = None
) -> Page:
    """Returns the requested page, or the first if that one does not exist. `matching` is a costly filter."""
    found = rows.filter(matching or Q()).values_list("pk", flat=True)
    typed = request.GET.get("page", "")[:9]
    number = min(max(int(typed), 1), LAST_PAGE) if typed.isdecimal() else 1
    for asked in dict.fromkeys((number, 1)):
        # By ids, so that SQL joins and computes nothing for the rows that it skips.
        if ids := list(found[(asked - 1) * size : asked * size + 1]):
            return Page(list(rows.filter(pk__in=ids[:size])), asked, len(ids) > size)
    return Page([], 1, False)
