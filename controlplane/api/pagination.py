from typing import Any

from rest_framework.pagination import CursorPagination


class Pages(CursorPagination):
    """A cursor, so that a page costs the same however long the list is. Newest first by default."""

    page_size = 50
    page_size_query_param = "page_size"
    max_page_size = 200

    def get_ordering(self, request: Any, queryset: Any, view: Any) -> tuple[str, ...]:
        return getattr(view, "ordering", ("-created_at",))
