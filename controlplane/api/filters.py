from typing import Any

from django_filters.rest_framework import DjangoFilterBackend


class Filters(DjangoFilterBackend):
    """Builds no form for a request without a query string, which would take as long as its SQL."""

    def filter_queryset(self, request: Any, queryset: Any, view: Any) -> Any:
        return super().filter_queryset(request, queryset, view) if request.query_params else queryset
