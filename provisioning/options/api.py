"""Routes for server options: those that operators allow, and those that a database has."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts.viewsets import CatalogueViewSet, TeamViewSet
from controlplane.api.serializers import StrictSerializer, require_no_fields
from provisioning.domain.allowed_options import Kind
from provisioning.models import Database
from provisioning.models.options import AllowedOption
from provisioning.options import allowed as allowed_options
from provisioning.options import services
from provisioning.web.api_actions import start, starts_work, validated


def _texts(help_text: str, **arguments: Any) -> serializers.ListField:
    child = serializers.CharField(max_length=100)
    return serializers.ListField(child=child, max_length=100, help_text=help_text, **arguments)


class AllowedOptionSerializer(StrictSerializer, serializers.ModelSerializer):
    kind = serializers.CharField(max_length=40, help_text=", ".join(Kind))
    words = _texts("The values of the kind `word`.", required=False)
    versions = _texts("Series, such as 8.0, and releases, such as 7.0.34.")

    class Meta:
        model = AllowedOption
        fields = [
            *("name", "title", "description", "kind", "minimum", "maximum", "words"),
            *("default", "is_live", "versions"),
        ]
        # The service gives a better message for a duplicate name.
        extra_kwargs: dict[str, Any] = {"name": {"validators": []}}


class AllowedOptionEditSerializer(AllowedOptionSerializer):
    class Meta(AllowedOptionSerializer.Meta):
        fields = AllowedOptionSerializer.Meta.fields[1:]


class AllowedOptionViewSet(CatalogueViewSet):
    """The server options that customers can choose, and on which versions. Only operators change them."""

    queryset = AllowedOption.objects.all()
    serializer_class = AllowedOptionSerializer
    ordering = ("id",)
    lookup_field = "name"
    lookup_value_regex = "[^/]+"

    def get_object(self) -> AllowedOption:
        return allowed_options.entry(self.kwargs["name"])

    def create(self, request: Request) -> Response:
        row = allowed_options.allow(self.user, **validated(request, AllowedOptionSerializer))
        return Response(self.get_serializer(row).data, 201)

    @extend_schema(request=AllowedOptionEditSerializer)
    def partial_update(self, request: Request, name: str) -> Response:
        given = AllowedOptionEditSerializer(data=request.data, partial=True)
        given.is_valid(raise_exception=True)
        return Response(
            self.get_serializer(allowed_options.edit(self.user, name, **given.validated_data)).data
        )

    def destroy(self, request: Request, name: str) -> Response:
        require_no_fields(request)
        allowed_options.delete(self.user, name)
        return Response(status=204)


class SettingSerializer(serializers.Serializer):
    name = serializers.CharField()
    value = serializers.JSONField(allow_null=True, help_text="As chosen; null for the server's default.")
    operators_value = serializers.JSONField(
        allow_null=True, help_text="A value that an operator has set. It overrides the chosen value."
    )
    restarts = serializers.BooleanField(help_text="Changing it needs a restart.")
    allowed = AllowedOptionSerializer(
        allow_null=True,
        help_text="Null if the option is no longer allowed, and can only go back to its default.",
    )


class SettingsSerializer(serializers.Serializer):
    options = SettingSerializer(many=True)


class ChooseOptionsSerializer(StrictSerializer):
    options = serializers.DictField(
        allow_empty=False,
        help_text="The options by name. An omitted option keeps its value, and null sets the default.",
    )
    allow_restart = serializers.BooleanField(
        default=True, help_text="If false, a change that needs a restart is refused."
    )
    dry_run = serializers.BooleanField(default=False, help_text="Say what would happen, and change nothing.")


class OptionChangeSerializer(serializers.Serializer):
    name = serializers.CharField(source="setting.name")
    was = serializers.JSONField(source="setting.value", allow_null=True)
    to = serializers.JSONField(allow_null=True)
    restarts = serializers.BooleanField(source="setting.restarts")


class OptionsPreviewSerializer(serializers.Serializer):
    restarts = serializers.BooleanField()
    effect = serializers.CharField()
    changes = OptionChangeSerializer(many=True)


class OptionsViewSet(TeamViewSet):
    queryset = Database.objects.live().select_related("deployment")

    @extend_schema(responses=SettingsSerializer)
    @action(detail=True, url_path="options")
    def server_options(self, request: Request, **_: Any) -> Response:
        """List the options that the database's version allows, with their values. Not for sandboxes."""
        return Response(SettingsSerializer({"options": services.settings_of(self.get_object())}).data)

    @starts_work(ChooseOptionsSerializer, or_200=OptionsPreviewSerializer)
    @server_options.mapping.patch
    def choose(self, request: Request, **_: Any) -> Response:
        """Set options: live if all of them can be, and otherwise by a rolling restart."""
        database, given = self.get_object(), validated(request, ChooseOptionsSerializer)
        if given.pop("dry_run"):
            return Response(OptionsPreviewSerializer(services.propose(database, given["options"])).data)
        return start(request, lambda by: services.choose(by, database, **given))


router = SimpleRouter()
router.register("allowed-options", AllowedOptionViewSet)
router.register("databases", OptionsViewSet, basename="options")
urlpatterns = router.urls
