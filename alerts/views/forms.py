from typing import Any

from django import forms

from alerts.models import ChannelKind, Region
from alerts.models.alerts import SEVERITIES
from alerts.rules.catalogue import Rule, Severity
from alerts.services.channels import DESTINATION_FIELDS
from alerts.transports.pagerduty import default_region
from controlplane.times.forms import DurationField

FLEET = "fleet"
PASTED = {"autocomplete": "off", "spellcheck": "false", "autocapitalize": "none"}
WHERE_TO_FIND = {
    "pagerduty": "The 32-character Integration Key of a service's Events API v2 integration.",
    "slack": "The Webhook URL under Incoming Webhooks in your Slack app. It is kept secret.",
    "webhook": "It gets a signed POST with JSON for each message. It is kept secret.",
}


class ChannelForm(forms.Form):
    """Adds a channel if given `owners`. Otherwise it edits one, and an empty destination is kept."""

    min_severity = forms.ChoiceField(
        label="Deliver",
        choices=[
            (Severity.WARNING.value, "Warnings and critical alerts"),
            (Severity.CRITICAL.value, "Only critical alerts"),
        ],
    )
    page_on_return = forms.BooleanField(
        label="Page at once when a resolved critical alert returns",
        required=False,
        help_text="Off: each alert is sent at most once in 12 hours, so a second outage in that time shows "
        "only on these pages. On: you are paged each time that a critical alert returns.",
    )

    def __init__(
        self, *args: Any, kind: str, owners: list[tuple[str, str]] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.destination_name = DESTINATION_FIELDS[kind]
        self.fields[self.destination_name] = _destination_field(kind, is_new=owners is not None)
        if kind == ChannelKind.PAGERDUTY:
            self.fields["region"] = forms.ChoiceField(
                label="Service region",
                choices=Region.choices,
                initial=default_region,
                required=False,
                help_text="EU if the address of your PagerDuty account ends in eu.pagerduty.com.",
            )
            if owners is None:
                self.fields["signing_secret"] = _secret_field(
                    "Webhook secret",
                    "For acknowledging in PagerDuty. Leave it empty to keep the current one.",
                )
        else:
            self.fields["operation_endings"] = forms.BooleanField(
                label="Also send a message when an operation ends",
                required=False,
                help_text="Such as a version change or a restore. A scheduled backup is reported only if "
                "it fails.",
            )
        if owners is not None:
            widget = forms.Select if len(owners) > 1 else forms.HiddenInput
            initial = owners[0][0] if owners else None
            self.fields["owner"] = forms.ChoiceField(
                label="For", choices=owners, widget=widget, initial=initial
            )
        self.order_fields([self.destination_name, "region", "signing_secret", "owner"])

    @property
    def settings(self) -> dict[str, Any]:
        names = self.fields.keys() & {"min_severity", "page_on_return", "region", "operation_endings"}
        chosen = {name: self.cleaned_data[name] for name in names}
        kept_if_empty = {"destination": self.destination_name, "signing_secret": "signing_secret"}
        return chosen | {name: self.cleaned_data.get(field) or None for name, field in kept_if_empty.items()}


def _destination_field(kind: str, is_new: bool) -> forms.CharField:
    if kind == ChannelKind.EMAIL:
        # Not type=email: the browser would refuse an address that is pasted with its name.
        widget = forms.TextInput(PASTED | {"inputmode": "email"})
        return forms.CharField(label="Email address", max_length=1000, widget=widget)
    name = "routing key" if kind == ChannelKind.PAGERDUTY else "URL"
    if is_new:
        return _secret_field(name[0].upper() + name[1:], WHERE_TO_FIND[kind], required=True)
    note = " Incidents that are open are resolved with the old key." if kind == ChannelKind.PAGERDUTY else ""
    return _secret_field(f"New {name}", f"Leave it empty to keep the current one.{note}")


def _secret_field(label: str, help_text: str, required: bool = False) -> forms.CharField:
    # Never written back into the page.
    widget = forms.PasswordInput(PASTED | {"autocomplete": "new-password"})
    return forms.CharField(
        label=label, max_length=4000, required=required, widget=widget, help_text=help_text
    )


class RuleForm(forms.Form):
    enabled = forms.BooleanField(label="This rule is on", required=False)
    severity = forms.ChoiceField(choices=SEVERITIES)
    warning = forms.FloatField(required=False, help_text="Empty for no warning.")
    critical = forms.FloatField(required=False, help_text="Empty if it is never critical.")
    hold_seconds = DurationField("seconds", label="Fires after", help_text="How long the problem must last.")
    clear_seconds = DurationField(
        "seconds",
        label="Resolves after",
        help_text="How long the problem must be gone. If it returns sooner, it is still the same alert.",
    )

    def __init__(self, *args: Any, rule: Rule, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in ("warning", "critical"):
            self.fields[name].label = f"{name.capitalize()} at ({rule.unit})"
        unused = ["severity"] if rule.measures else ["warning", "critical"]
        for name in unused if rule.has_hold else [*unused, "hold_seconds"]:
            del self.fields[name]


class SnoozeForm(forms.Form):
    minutes = DurationField("minutes")
