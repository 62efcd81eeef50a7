"""The bases of API routes: for a team's rows, for operators alone, and for what they offer to all."""

from typing import Any, cast

from django.db.models import QuerySet
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.viewsets import GenericViewSet, ReadOnlyModelViewSet

from controlplane.accounts import access
from controlplane.accounts.models import Role, User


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

    def check_object_permissions(self, request: Request, obj: Any) -> None:
        default = Role.VIEWER if request.method in SAFE_METHODS else Role.MEMBER
        access.require(self.user, self.roles.get(self.action, default), obj)
