from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from alerts.api.deliveries import DeliverySerializer
from alerts.models import AlertChannel, ChannelKind, Region
from alerts.models.alerts import SEVERITIES
from alerts.services import channels
from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import StrictSerializer, require_no_fields, valid
from controlplane.refusals import Refusal


class AlertChannelSerializer(serializers.ModelSerializer):
    fleet = serializers.SerializerMethodField()
    address = serializers.SerializerMethodField()
    routing_key = serializers.SerializerMethodField(help_text="Only its last four characters.")
    url = serializers.SerializerMethodField(help_text="Only its host and last four characters.")
    has_signing_secret = serializers.SerializerMethodField()
    acknowledge_url = serializers.CharField(
        allow_null=True, help_text="For a PagerDuty webhook subscription."
    )
    region = serializers.SerializerMethodField(help_text="PagerDuty's service region: `us` or `eu`.")

    class Meta:
        model = AlertChannel
        fields = [
            *("id", "kind", "team", "fleet", "address", "routing_key", "min_severity", "page_on_return"),
            *("url", "operation_endings", "has_signing_secret", "acknowledge_url"),
            *("region", "keeps_failing", "last_error", "created_at"),
        ]

    def get_fleet(self, channel: AlertChannel) -> bool:
        return channel.team_id is None

    def get_address(self, channel: AlertChannel) -> str | None:
        return channel.label if channel.kind == ChannelKind.EMAIL else None

    def get_routing_key(self, channel: AlertChannel) -> str | None:
        return channel.label if channel.kind == ChannelKind.PAGERDUTY else None

    def get_url(self, channel: AlertChannel) -> str | None:
        return channel.label if channels.DESTINATION_FIELDS[channel.kind] == "url" else None

    def get_has_signing_secret(self, channel: AlertChannel) -> bool:
        return bool(channel.signing_secret)

    def get_region(self, channel: AlertChannel) -> str | None:
        return channels.region_of(channel) or None


class AlertChannelWithSecretSerializer(AlertChannelSerializer):
    signing_secret = serializers.SerializerMethodField(
        help_text="A webhook's signing secret. No other route shows it."
    )

    class Meta(AlertChannelSerializer.Meta):
        fields = [*AlertChannelSerializer.Meta.fields, "signing_secret"]

    def get_signing_secret(self, channel: AlertChannel) -> str | None:
        return channel.signing_secret if channel.kind == ChannelKind.WEBHOOK else None


class AlertChannelChangeSerializer(StrictSerializer):
    address = serializers.CharField(required=False, max_length=1000, help_text="For an email channel.")
    routing_key = serializers.CharField(required=False, max_length=1000, help_text="For a PagerDuty channel.")
    url = serializers.CharField(required=False, max_length=4000, help_text="For a Slack or webhook channel.")
    signing_secret = serializers.CharField(
        required=False,
        allow_blank=True,
        max_length=1000,
        help_text="For a webhook, your own in place of a random one. For PagerDuty, its subscription's.",
    )
    operation_endings = serializers.BooleanField(required=False, help_text="Not for a PagerDuty channel.")
    region = serializers.ChoiceField(Region.choices, required=False, help_text="For a PagerDuty channel.")
    min_severity = serializers.ChoiceField(SEVERITIES, required=False)
    page_on_return = serializers.BooleanField(required=False)


class NewAlertChannelSerializer(AlertChannelChangeSerializer):
    kind = serializers.ChoiceField(ChannelKind.choices)
    team = serializers.UUIDField(required=False, help_text="Needed only if you belong to several.")
    fleet = serializers.BooleanField(default=False, help_text="For operators: receive every team's alerts.")


class WantedChannelSerializer(StrictSerializer):
    kind = serializers.ChoiceField(ChannelKind.choices)
    destination = serializers.CharField(max_length=4000, help_text="The whole address, routing key or URL.")
    team = serializers.UUIDField(required=False, help_text="Needed only if you belong to several.")
    fleet = serializers.BooleanField(default=False)
    signing_secret = serializers.CharField(required=False, allow_blank=True, max_length=1000)


class FoundChannelSerializer(AlertChannelSerializer):
    is_secret_same = serializers.SerializerMethodField(
        help_text="Whether `signing_secret`, if given, is its own."
    )

    class Meta(AlertChannelSerializer.Meta):
        fields = [*AlertChannelSerializer.Meta.fields, "is_secret_same"]

    def get_is_secret_same(self, channel: AlertChannel) -> bool:
        return "signing_secret" not in self.context or channels.has_secret(
            channel, self.context["signing_secret"]
        )


class AlertChannelsViewSet(
    mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.DestroyModelMixin, TeamViewSet
):
    """Where alerts are delivered."""

    queryset = AlertChannel.objects.live().defer("destination")
    serializer_class = AlertChannelSerializer

    @extend_schema(request=NewAlertChannelSerializer, responses={201: AlertChannelWithSecretSerializer})
    def create(self, request: Request) -> Response:
        asked = valid(NewAlertChannelSerializer, request.data)
        team = channels.owning_team(self.user, asked.pop("team", None), asked.pop("fleet"))
        kind = asked["kind"]
        if (destination := _pop_destination(asked, kind)) is None:
            field = channels.DESTINATION_FIELDS[kind]
            raise Refusal("required", f"A channel of kind {kind} needs `{field}`.", field=field)
        channel = channels.add(self.user, team, destination=destination, **asked)
        return _with_secret(channel, status.HTTP_201_CREATED)

    @extend_schema(request=AlertChannelChangeSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        channel = self.get_object()
        asked = valid(AlertChannelChangeSerializer, request.data)
        channels.change(self.user, channel, _pop_destination(asked, channel.kind), **asked)
        return Response(AlertChannelSerializer(channel).data)

    def perform_destroy(self, instance: Any) -> None:
        require_no_fields(self.request)
        channels.delete(self.user, instance)

    @extend_schema(request=WantedChannelSerializer, responses=FoundChannelSerializer)
    @action(["post"], detail=False)
    def find(self, request: Request) -> Response:
        """Finds a channel by its full destination. It is a POST to keep that out of access logs."""
        asked = valid(WantedChannelSerializer, request.data)
        team = channels.owning_team(self.user, asked.get("team"), asked["fleet"])
        channel = channels.find(team, asked["kind"], asked["destination"])
        return Response(FoundChannelSerializer(channel, context=asked).data)

    @extend_schema(request=None, responses={202: DeliverySerializer})
    @action(["post"], detail=True)
    def test(self, request: Request, pk: str) -> Response:
        """Queues a test message. Its delivery shows how it went."""
        channel = self.get_object()
        valid(StrictSerializer, request.data)
        return Response(
            DeliverySerializer(channels.send_test(self.user, channel)).data, status.HTTP_202_ACCEPTED
        )

    @extend_schema(request=None, responses=AlertChannelWithSecretSerializer)
    @action(["post"], detail=True, url_path="rotate-secret")
    def rotate_secret(self, request: Request, pk: str) -> Response:
        """Gives a webhook a new signing secret. Messages are signed with both for 24 hours."""
        channel = self.get_object()
        valid(StrictSerializer, request.data)
        channels.rotate_secret(self.user, channel)
        return _with_secret(channel, status.HTTP_200_OK)


def _with_secret(channel: AlertChannel, code: int) -> Response:
    return Response(
        AlertChannelWithSecretSerializer(channel).data, code, headers={"Cache-Control": "no-store"}
    )


def _pop_destination(asked: dict[str, Any], kind: str) -> str | None:
    own = channels.DESTINATION_FIELDS[kind]
    for field in channels.DESTINATION_FIELDS.values():
        if field != own and field in asked:
            raise Refusal(
                "wrong_destination", f"A channel of kind {kind} takes `{own}`, not `{field}`.", field=field
            )
    return asked.pop(own, None)
