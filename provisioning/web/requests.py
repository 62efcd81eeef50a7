"""Serializers for the API's request bodies."""

from typing import Any

from rest_framework import serializers

from controlplane.api.serializers import StrictSerializer
from controlplane.text import bare
from controlplane.times.api import DurationField
from provisioning.domain.layout import MAX_DELAY_SECONDS, MAX_MEMBERS
from provisioning.domain.text import listed
from provisioning.domain.tls import CHOOSABLE

OPTIONS_HELP = (
    'Operators only. Up to 100 of mongod\'s options by dotted name: {"net.maxIncomingConnections": 500}. '
    "The port, paths and access control cannot be set."
)


class TlsModeField(serializers.CharField):
    def to_internal_value(self, data: Any) -> Any:
        if (mode := bare(str(data)).lower()) not in CHOOSABLE:
            raise serializers.ValidationError(f"Choose {listed(CHOOSABLE, 'or')}.", "invalid_choice")
        return mode


class NothingSerializer(StrictSerializer):
    pass


class SeatSerializer(StrictSerializer):
    """A member's fields in the replica-set configuration. A missing one gets a default that fits the rest."""

    priority = serializers.FloatField(required=False, min_value=0, max_value=1000)
    votes = serializers.IntegerField(required=False, min_value=0, max_value=1)
    hidden = serializers.BooleanField(required=False)
    arbiterOnly = serializers.BooleanField(required=False)
    secondaryDelaySecs = DurationField("seconds", required=False, min_value=0, max_value=MAX_DELAY_SECONDS)


class PricedSerializer(StrictSerializer):
    dry_run = serializers.BooleanField(default=False, help_text="Answer with the cost, and change nothing.")


class NewDatabaseSerializer(PricedSerializer):
    name = serializers.CharField(max_length=200, help_text="Up to 64 characters; unique in the team.")
    plan = serializers.CharField(max_length=80, help_text="A plan's slug.")
    version = serializers.CharField(
        max_length=80, required=False, allow_blank=True, allow_null=True, help_text="The default if left out."
    )
    members = serializers.ListField(
        child=SeatSerializer(),
        required=False,
        allow_null=True,
        max_length=MAX_MEMBERS,
        help_text="Replaces a replica-set plan's layout.",
    )
    team = serializers.UUIDField(
        required=False, allow_null=True, help_text="Needed only if you are in several teams."
    )
    options = serializers.DictField(required=False, help_text=OPTIONS_HELP)
    tls = TlsModeField(
        required=False,
        help_text="off, optional or required. "
        "The default is required, or off if the host listens only on 127.0.0.1.",
    )


class DeleteSerializer(StrictSerializer):
    backup = serializers.BooleanField(default=True, help_text="Keep a final backup.")
