"""Lists that programs poll. Their first page comes from a prepared query."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any

from django.db.models import IntegerField, QuerySet
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.api.pagination import Pages
from controlplane.prepared import prepared


# For a view whose `get_queryset` depends only on the user's `pk` and `is_operator`, and so not on the time.
# A docstring would become the description of its routes.
class PolledList(ListModelMixin):
    def list(self: Any, request: Request, *args: Any, **kwargs: Any) -> Response:
        if request.query_params:
            return super().list(request, *args, **kwargs)
        rows = _first_page(self.__class__, self.request.user.is_operator)(request.user.pk)
        page = self.paginate_queryset(_Fetched(rows))
        return self.get_paginated_response(self.get_serializer(page, many=True).data)


@cache
def _first_page(view_class: type, is_operator: bool) -> Callable[[Any], list[Any]]:
    @prepared(IntegerField())
    def rows(user_id: Any) -> QuerySet:
        # A view that asks anything else of the request fails here, instead of keeping one user's answer.
        view = view_class(request=SimpleNamespace(user=SimpleNamespace(pk=user_id, is_operator=is_operator)))
        # One more than the page tells whether another follows.
        return view.get_queryset().order_by(*Pages().get_ordering(None, None, view))[: Pages.page_size + 1]

    return rows


@dataclass
class _Fetched:
    """Rows that are in order already, in the place of the paginator's queryset."""

    rows: list[Any]

    def order_by(self, *_: str) -> list[Any]:
        return self.rows
