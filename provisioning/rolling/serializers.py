"""Request and response bodies for rolling upgrades and restarts."""

from rest_framework import serializers

from controlplane.api.serializers import StrictSerializer
from provisioning.rolling.params import Method
from provisioning.web.requests import OPTIONS_HELP
from provisioning.web.responses import CheckSerializer


class BackupFirstSerializer(StrictSerializer):
    backup = serializers.BooleanField(
        default=True, help_text="Take a backup before a step that cannot be undone."
    )


class FinalizeSerializer(BackupFirstSerializer):
    series = serializers.CharField(
        max_length=80, required=False, help_text="Such as 8.0. Refused if the database runs another by then."
    )


class ChangeVersionSerializer(BackupFirstSerializer):
    version = serializers.CharField(max_length=80, help_text="A release, or a series for its newest stable.")
    dry_run = serializers.BooleanField(
        default=False, help_text="Answer with the steps and the checks. It only installs missing binaries."
    )
    accept_incompatible = serializers.BooleanField(
        default=False, help_text="Go ahead although the check `drivers` or `features` fails."
    )
    accept_irreversible = serializers.BooleanField(
        default=False, help_text="Needed when the feature compatibility version has to rise on the way."
    )
    method = serializers.ChoiceField(
        choices=[method.value for method in Method],
        default=Method.ROLLING.value,
        help_text="`copy` copies the data to new members, and switches over to them with a short pause.",
    )
    await_cut_over = serializers.BooleanField(
        default=False, help_text="With `copy`: follow the database until `cut-over` is asked for."
    )


class RestartSerializer(StrictSerializer):
    options = serializers.DictField(
        required=False, help_text=f"{OPTIONS_HELP} They replace the present ones."
    )


class CopyConnectionSerializer(serializers.Serializer):
    uri = serializers.CharField()


class HopSerializer(serializers.Serializer):
    version = serializers.CharField()
    raise_fcv = serializers.CharField(
        allow_null=True, help_text="The FCV that is set before this version. That cannot be undone."
    )


class PlannedStepSerializer(serializers.Serializer):
    name = serializers.CharField()
    title = serializers.CharField()
    version = serializers.CharField(help_text="The version that this step leads to.")
    member = serializers.CharField()
    seconds = serializers.FloatField(help_text="Expected.")
    undoable = serializers.BooleanField()


class FindingSerializer(serializers.Serializer):
    message = serializers.CharField()
    breaks = serializers.BooleanField(
        help_text="It stops working, so its check fails unless that is accepted."
    )
    places = serializers.ListField(
        child=serializers.CharField(), help_text="Applications, collections, views."
    )
    more_places = serializers.IntegerField(help_text="How many are left out, beyond the first 100.")


class PreviewSerializer(serializers.Serializer):
    ok = serializers.BooleanField(help_text="Every check has run, and none failed.")
    is_pending = serializers.BooleanField(
        help_text="A check has yet to run, as during an installation. Repeat the dry run until this is false."
    )
    method = serializers.CharField()
    offers_copy = serializers.BooleanField(help_text="A check names what the method `copy` would avoid.")
    from_version = serializers.CharField()
    version = serializers.CharField()
    fcv = serializers.CharField()
    fcv_after = serializers.CharField()
    irreversible = serializers.BooleanField()
    no_return_to = serializers.ListField(child=serializers.CharField())
    undo = serializers.CharField()
    expected_seconds = serializers.IntegerField()
    checks = CheckSerializer(many=True)
    findings = FindingSerializer(many=True, help_text="Of the checks `drivers` and `features`.")
    hops = HopSerializer(many=True)
    steps = PlannedStepSerializer(many=True)
