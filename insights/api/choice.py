"""The base of the routes that work in one of a deployment's MongoDB databases."""

from django.http import QueryDict
from drf_spectacular.utils import OpenApiParameter, extend_schema

from controlplane.accounts.viewsets import TeamViewSet
from provisioning.models import Database
from provisioning.runtime.namespaces import choose

with_choice = extend_schema(
    parameters=[OpenApiParameter("db", description="A MongoDB database's name. By default `namespace`.")]
)


class ChoosingViewSet(TeamViewSet):
    def get_object(self) -> Database:
        return choose(super().get_object(), self.request.query_params.get("db", ""))

    @property
    def other_params(self) -> QueryDict:
        params = self.request.query_params.copy()
        params.pop("db", None)
        return params
