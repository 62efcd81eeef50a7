"""Routes for plans."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts.viewsets import CatalogueViewSet
from controlplane.api.serializers import StrictSerializer, require_no_fields
from provisioning.catalogue import plan_edits
from provisioning.domain.layout import MAX_MEMBERS
from provisioning.models import Plan, Topology
from provisioning.web.api_actions import validated
from provisioning.web.requests import SeatSerializer


class PlanSerializer(serializers.ModelSerializer):
    """A plan. Sizes are per member, and prices are in dollars a month."""

    class Meta:
        model = Plan
        fields = ["slug", *plan_edits.LABELS]


class NewPlanSerializer(StrictSerializer):
    slug = serializers.CharField(max_length=80)
    name = serializers.CharField(max_length=80)
    description = serializers.CharField(max_length=300, required=False, allow_blank=True)
    topology = serializers.ChoiceField(Topology.choices)
    members = serializers.ListField(child=SeatSerializer(), required=False, max_length=MAX_MEMBERS)
    shards = serializers.IntegerField(
        required=False, help_text="The number of shards of a sharded cluster. The default is 2."
    )
    sandboxes = serializers.IntegerField(
        required=False, help_text="How many sandboxes share one server. 0 makes it a dedicated plan."
    )
    memory_mb = serializers.IntegerField()
    cpu_weight = serializers.IntegerField(
        required=False, help_text="A member's share of a busy host's CPU. An ordinary process has 100."
    )
    io_mb_per_second = serializers.IntegerField(required=False, help_text="0 means no limit.")
    storage_gb = serializers.FloatField()
    price = serializers.DecimalField(9, 2)
    price_per_extra_gb = serializers.DecimalField(9, 2, required=False)
    channels = serializers.ListField(child=serializers.CharField(max_length=40), required=False, max_length=9)


class PlanEditSerializer(NewPlanSerializer):
    def get_fields(self) -> dict[str, serializers.Field]:
        fields = {name: field for name, field in super().get_fields().items() if name != "slug"}
        for field in fields.values():
            field.required = False
        return fields


class PlanViewSet(CatalogueViewSet):
    """The plans that a database can have. Only operators change them."""

    queryset = Plan.objects.all()
    serializer_class = PlanSerializer
    ordering = ("id",)
    lookup_field = "slug"
    lookup_value_regex = "[-a-z0-9_]+"

    @extend_schema(request=NewPlanSerializer)
    def create(self, request: Request) -> Response:
        plan = plan_edits.add_plan(self.user, **validated(request, NewPlanSerializer))
        return Response(PlanSerializer(plan).data, status.HTTP_201_CREATED)

    @extend_schema(request=PlanEditSerializer)
    def partial_update(self, request: Request, slug: str) -> Response:
        """Edit a plan. New prices apply to its databases from now on; their size and members stay."""
        plan = plan_edits.edit_plan(self.user, slug, **validated(request, PlanEditSerializer))
        return Response(PlanSerializer(plan).data)

    def destroy(self, request: Request, slug: str) -> Response:
        """Delete a plan that no database has ever had."""
        require_no_fields(request)
        plan_edits.delete_plan(self.user, slug)
        return Response(status=status.HTTP_204_NO_CONTENT)


router = SimpleRouter()
router.register("plans", PlanViewSet)
urlpatterns = router.urls
