from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from alerts.models.alerts import SEVERITIES
from alerts.services import tuning
from controlplane.accounts.models import User
from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import StrictSerializer, require_no_fields, valid
from controlplane.refusals import NotFound
from controlplane.times.api import DurationField
from provisioning.models import Database


class AlertRuleSerializer(serializers.Serializer):
    kind = serializers.CharField(source="rule.kind")
    title = serializers.CharField(source="rule.title")
    description = serializers.CharField(source="rule.description")
    unit = serializers.CharField(source="rule.unit")
    enabled = serializers.BooleanField(source="tuning.enabled")
    severity = serializers.ChoiceField(SEVERITIES, source="tuning.severity", allow_null=True)
    warning = serializers.FloatField(source="tuning.warning", allow_null=True)
    critical = serializers.FloatField(source="tuning.critical", allow_null=True)
    hold_seconds = serializers.IntegerField(source="tuning.hold_seconds")
    clear_seconds = serializers.IntegerField(source="tuning.clear_seconds")
    is_default = serializers.BooleanField()


class AlertRuleChangeSerializer(StrictSerializer):
    enabled = serializers.BooleanField()
    severity = serializers.ChoiceField(SEVERITIES, help_text="For a rule without thresholds.")
    warning = serializers.FloatField(allow_null=True, help_text="In the rule's unit; null for none.")
    critical = serializers.FloatField(allow_null=True, help_text="In the rule's unit; null for none.")
    hold_seconds = DurationField("seconds", help_text="How long the problem must last before it fires.")
    clear_seconds = DurationField("seconds", help_text="How long it must be gone before it resolves.")


class AlertRulesViewSet(TeamViewSet):
    """How the alert rules are set for one database. A team's changes do not apply to the fleet's channels."""

    queryset = Database.objects.live()
    serializer_class = AlertRuleSerializer

    @extend_schema(responses=AlertRuleSerializer(many=True))
    def list(self, request: Request, pk: str) -> Response:
        rules = AlertRuleSerializer(list(tuning.rules_of(self.user, self.get_object()).values()), many=True)
        return Response({"next": None, "previous": None, "results": rules.data})

    def retrieve(self, request: Request, pk: str, kind: str) -> Response:
        return Response(AlertRuleSerializer(_tuned(self.user, self.get_object(), kind)).data)

    @extend_schema(request=AlertRuleChangeSerializer)
    def partial_update(self, request: Request, pk: str, kind: str) -> Response:
        database = self.get_object()
        rule = _tuned(self.user, database, kind).rule
        asked = valid(AlertRuleChangeSerializer, request.data, partial=True)
        tuning.tune(self.user, database, rule, asked)
        return Response(AlertRuleSerializer(_tuned(self.user, database, kind)).data)

    def destroy(self, request: Request, pk: str, kind: str) -> Response:
        """Returns the rule to its defaults."""
        require_no_fields(request)
        database = self.get_object()
        tuning.reset(self.user, database, _tuned(self.user, database, kind).rule)
        return Response(status=status.HTTP_204_NO_CONTENT)


def _tuned(user: User, database: Database, kind: str) -> tuning.TunedRule:
    rules = tuning.rules_of(user, database)
    if kind not in rules:
        raise NotFound("no_such_rule", f"There is no such rule. The rules are: {', '.join(rules)}.")
    return rules[kind]
