"""The Heroku add-on's resources, for operators. Heroku's own calls are in views/heroku_partner.py."""

from typing import Any, cast

from django.conf import settings
from django.db.models import QuerySet
from django.http import Http404
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.viewsets import ReadOnlyModelViewSet

from controlplane.accounts.models import User
from fleet.heroku import resources
from fleet.models import AppTls, HerokuResource


class HerokuResourceSerializer(serializers.ModelSerializer):
    app_tls = serializers.ChoiceField(AppTls.choices, allow_blank=True, read_only=True)

    class Meta:
        model = HerokuResource
        fields = read_only_fields = (
            *("id", "name", "region", "plan", "database", "state", "contacts", "app_tls"),
            *("pushed_at", "problem", "failing_since", "attempts", "due_at", "created_at"),
        )


class HerokuResourceFilter(filters.FilterSet):
    failing = filters.BooleanFilter("failing_since", "isnull", exclude=True)
    database = filters.UUIDFilter("database_id")
    app_tls = filters.ChoiceFilter(choices=AppTls.choices)


class HerokuResourceViewSet(ReadOnlyModelViewSet):
    """What was ordered through Heroku. Operators only, and only where the add-on is set up."""

    queryset = HerokuResource.objects.none()
    serializer_class = HerokuResourceSerializer
    filterset_class = HerokuResourceFilter

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        if not settings.HEROKU_ENABLED:
            raise Http404
        super().initial(request, *args, **kwargs)

    def get_queryset(self) -> QuerySet:
        if getattr(self, "swagger_fake_view", False):
            return super().get_queryset()
        return resources.listed(cast(User, self.request.user))

    @extend_schema(request=None, responses={202: HerokuResourceSerializer})
    @action(detail=True, methods=["post"])
    def push(self, request: Request, **_: Any) -> Response:
        """Send its connection string to Heroku now, without waiting for the next retry."""
        resources.push_again(cast(User, request.user), self.get_object().pk)
        return Response(self.get_serializer(self.get_object()).data, status=202)


router = SimpleRouter()
router.register("heroku-resources", HerokuResourceViewSet, basename="heroku-resource")
urlpatterns = router.urls
