"""What the campaigns' routes take and give."""

from functools import partial
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from controlplane.api.serializers import StrictSerializer
from controlplane.times.api import DurationField
from fleet.campaigns import progress, requests
from fleet.models import Campaign, Notice, Target
from fleet.rules.eligibility import Verdict

UNREACHED_SHOWN = 50


def _names(help_text: str) -> serializers.ListField:
    # An empty list is refused: a script's unset variable must not choose the whole fleet.
    name = serializers.CharField(max_length=255)
    return serializers.ListField(
        child=name, required=False, allow_empty=False, max_length=1000, help_text=help_text
    )


def _counts(**options: Any) -> serializers.DictField:
    return serializers.DictField(child=serializers.IntegerField(), **options)


class CampaignLimitsSerializer(StrictSerializer):
    def get_fields(self) -> dict[str, serializers.Field]:
        kinds: dict[str, Any] = {"canary_seconds": partial(DurationField, "seconds")}
        return super().get_fields() | {
            name: kinds.get(name, serializers.IntegerField)(
                min_value=least, max_value=most, required=False, help_text=meaning
            )
            for name, (_, least, most, meaning) in requests.LIMITS.items()
        }


class NewCampaignSerializer(CampaignLimitsSerializer):
    version = serializers.CharField(max_length=100)
    from_versions = _names("Releases or series. Left out: every older version.")
    plans = _names("Slugs. Left out: all.")
    hosts = _names("Ids or names: deployments with a member on one of them. Left out: all.")
    notice_hours = DurationField(
        "hours", whole=False, required=False, help_text="Left out: 24, or 0 in an emergency."
    )
    message = serializers.CharField(
        max_length=requests.LONGEST_MESSAGE,
        required=False,
        allow_blank=True,
        help_text="Included in every notice.",
    )
    emergency = serializers.BooleanField(
        default=False, help_text="Ignore maintenance windows and failed notices."
    )
    accept_irreversible = serializers.BooleanField(default=False)
    dry_run = serializers.BooleanField(default=False)


class CampaignSerializer(serializers.ModelSerializer):
    from_versions = serializers.ListField(child=serializers.CharField())
    requested_by = serializers.CharField(allow_null=True)
    counts = _counts(help_text="Its deployments, by state.")

    class Meta:
        model = Campaign
        fields = [
            *("id", "state", "halted", "reason", "counts", "version", "from_versions", "plans", "hosts"),
            *("notice_hours", "message", "emergency", "accept_irreversible", *requests.LIMITS),
            *("is_automatic", "requested_by", "created_at", "starts_at", "finished_at"),
        ]


class NoticeSerializer(serializers.ModelSerializer):
    team_name = serializers.CharField(source="team.name")
    recipients = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Notice
        fields = ["id", "team", "team_name", "kind", "state", "attempts", "recipients", "answer", "sent_at"]


class WaveSerializer(serializers.Serializer):
    name = serializers.CharField()
    counts = _counts()


class CampaignDetailSerializer(CampaignSerializer):
    waves = WaveSerializer(many=True, allow_null=True)
    notices = serializers.SerializerMethodField(help_text="By kind, then by state.")
    unreached = serializers.SerializerMethodField(
        help_text=f"The first {UNREACHED_SHOWN} notices that have not arrived; `unreached/` has all."
    )

    class Meta(CampaignSerializer.Meta):
        fields = [*CampaignSerializer.Meta.fields, "waves", "notices", "unreached"]

    def get_notices(self, campaign: Campaign) -> dict[str, dict[str, int]]:
        return progress.notice_counts(campaign)

    @extend_schema_field(NoticeSerializer(many=True))
    def get_unreached(self, campaign: Campaign) -> Any:
        return NoticeSerializer(progress.unreached(campaign)[:UNREACHED_SHOWN], many=True).data


class TargetSerializer(serializers.ModelSerializer):
    name = serializers.CharField(source="database.name")
    team_name = serializers.CharField(source="database.team.name")

    class Meta:
        model = Target
        fields = [
            *("deployment", "database", "name", "team_name", "databases", "wave", "is_canary"),
            *("from_version", "state", "reason", "operation", "finished_at"),
        ]


class CandidateSerializer(serializers.Serializer):
    deployment = serializers.UUIDField()
    database = serializers.UUIDField()
    name = serializers.CharField()
    team_name = serializers.CharField()
    plan = serializers.CharField(source="plan.slug")
    version = serializers.CharField()
    databases = serializers.IntegerField()
    wave = serializers.IntegerField()
    window = serializers.CharField(help_text="The maintenance window that it would wait for.")
    busy_with = serializers.CharField(help_text="The operation that it would wait for.")
    verdict = serializers.ChoiceField([verdict.value for verdict in Verdict], source="prospect.verdict")
    check = serializers.CharField(source="prospect.check")
    reason = serializers.CharField(source="prospect.reason")
    irreversible = serializers.BooleanField(source="prospect.irreversible")


class PlannedWaveSerializer(serializers.Serializer):
    name = serializers.CharField()
    deployments = serializers.IntegerField()
    databases = serializers.IntegerField()


class CampaignPreviewSerializer(serializers.Serializer):
    version = serializers.CharField(source="campaign.version")
    from_versions = serializers.ListField(source="campaign.from_versions", child=serializers.CharField())
    deployments = serializers.IntegerField()
    databases = serializers.IntegerField()
    teams = serializers.IntegerField()
    teams_without_owner = serializers.IntegerField()
    verdicts = _counts()
    warnings = serializers.ListField(child=serializers.CharField())
    waves = PlannedWaveSerializer(many=True, help_text="Without the blocked deployments.")
    targets = CandidateSerializer(source="candidates", many=True, help_text="All of them, in order.")
