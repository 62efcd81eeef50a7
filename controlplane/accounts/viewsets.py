"""The bases of API routes: for a team's rows, for operators alone, and for what they offer to all."""

from collections.abc import Callable
from functools import cache
from typing import Any, cast
from uuid import UUID

from django.db.models import QuerySet, UUIDField
from django.http import Http404
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.viewsets import GenericViewSet, ReadOnlyModelViewSet

from controlplane.accounts import access
from controlplane.accounts.models import Role, User
from controlplane.prepared import prepared

_LOOKUP_HOOKS = ("get_queryset", "filter_queryset", "filter_backends", "lookup_field", "lookup_url_kwarg")


class UserViewSet(GenericViewSet):
    @property
    def user(self) -> User:
        return cast(User, self.request.user)


class OperatorViewSet(UserViewSet):
    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        access.require_operator(self.user)


class CatalogueViewSet(UserViewSet, ReadOnlyModelViewSet):
    """Routes that any logged-in user reads and only operators write."""

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        if request.method not in SAFE_METHODS:
            access.require_operator(self.user)


class TeamViewSet(UserViewSet):
    """Routes for a team's rows: viewers read and members write, unless `roles` differs. Others get 404."""

    roles: dict[str, Role] = {}

    def get_queryset(self) -> QuerySet:
        rows = super().get_queryset()
        return (
            rows.none() if getattr(self, "swagger_fake_view", False) else access.visible_to(self.user, rows)
        )

    def get_object(self) -> Any:
        """Returns the row as DRF does, but with a prepared query where `queryset` and an id suffice."""
        if self.request.query_params or any(
            getattr(type(self), name) != getattr(TeamViewSet, name) for name in _LOOKUP_HOOKS
        ):
            return super().get_object()
        try:
            found = _by_id(self.queryset)(UUID(str(self.kwargs["pk"])))
        except ValueError:
            return super().get_object()
        if not (found and access.sees(self.user, found[0])):
            raise Http404
        self.check_object_permissions(self.request, found[0])
        return found[0]

    def check_object_permissions(self, request: Request, obj: Any) -> None:
        default = Role.VIEWER if request.method in SAFE_METHODS else Role.MEMBER
        access.require(self.user, self.roles.get(self.action, default), obj)


@cache
def _by_id(rows: QuerySet) -> Callable[[Any], list[Any]]:
    return prepared(UUIDField())(lambda pk: rows.filter(pk=pk))
