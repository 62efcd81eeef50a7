from typing import Any

from django.core.exceptions import ValidationError
from django.db import DataError
from rest_framework.exceptions import NotFound
from rest_framework.pagination import CursorPagination

from controlplane.refusals import Refusal


class Pages(CursorPagination):
    """Cursor pagination, so that a page costs the same however long the list is. Newest first by default."""

    page_size = 50
    page_size_query_param = "page_size"
    max_page_size = 200

    def get_ordering(self, request: Any, queryset: Any, view: Any) -> tuple[str, ...]:
        return getattr(view, "ordering", ("-created_at",))

    def paginate_queryset(self, queryset: Any, request: Any, view: Any = None) -> list[Any] | None:
        try:
            return super().paginate_queryset(queryset, request, view)
        except (NotFound, ValidationError, ValueError, OverflowError, DataError):
            # DRF checks a cursor's encoding, but hands the position in it to SQL unchecked.
            if not request.query_params.get(self.cursor_query_param):
                raise
            cause = "This is not a cursor of this list. Follow a page's `next` or `previous`."
            raise Refusal("invalid_cursor", cause, field="cursor") from None
