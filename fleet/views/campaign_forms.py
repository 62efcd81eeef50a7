"""A campaign's forms. `campaigns.requests` validates the request and words the refusals."""

from functools import partial
from typing import Any

from django import forms

from controlplane.times.forms import DurationField
from fleet.campaigns import requests
from fleet.models import Campaign
from provisioning.models import Channel, Plan, Version
from provisioning.web.forms import AS_TYPED


class LimitsForm(forms.Form):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, (label, least, most, meaning) in requests.LIMITS.items():
            kind: Any = partial(DurationField, "seconds") if name == "canary_seconds" else forms.IntegerField
            self.fields[name] = kind(
                label=label,
                min_value=least,
                max_value=most,
                help_text=meaning,
                initial=getattr(Campaign(), name),
                required=name != "canary_seconds",
            )

    def clean_canary_seconds(self) -> int:
        typed = self.cleaned_data["canary_seconds"]
        return self["canary_seconds"].initial if typed is None else typed

    @property
    def limits(self) -> list[forms.BoundField]:
        return [self[name] for name in requests.LIMITS]


def _ticks(label: str, help_text: str) -> forms.MultipleChoiceField:
    widget = forms.CheckboxSelectMultiple
    return forms.MultipleChoiceField(label=label, help_text=help_text, required=False, widget=widget)


class CampaignForm(LimitsForm):
    version = forms.CharField(
        label="Change to", widget=forms.Select, error_messages={"required": "Choose a version."}
    )
    from_versions = _ticks("From these versions", "Tick none to include every older version.")
    plans = _ticks("On these plans", "Tick none to include every plan.")
    # Typed, since a fleet has hundreds.
    hosts = forms.CharField(
        label="With a member on these hosts",
        max_length=50_000,
        required=False,
        widget=forms.TextInput(AS_TYPED),
        help_text="Names, with commas or spaces between them. Leave it empty for every host.",
    )
    notice_hours = DurationField(
        "hours",
        whole=False,
        label="Notice period",
        required=False,
        help_text=f"The default is {requests.USUAL_NOTICE_HOURS} hours, or none in an emergency.",
    )
    message = forms.CharField(
        label="Message in the notices",
        max_length=requests.LONGEST_MESSAGE,
        required=False,
        widget=forms.Textarea({"rows": 3}),
        help_text="Such as the vulnerability that this fixes.",
    )
    emergency = forms.BooleanField(
        label="This is an emergency",
        required=False,
        help_text="Maintenance windows are ignored, and a database is changed even if its notice failed.",
    )
    accept_irreversible = forms.BooleanField(
        label="Accept changes that cannot be undone",
        required=False,
        help_text="Otherwise a database whose feature compatibility version (FCV) would have to be raised "
        "is left alone.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        versions = list(Version.objects.reverse())
        self.fields["version"].widget.choices = [
            ("", "Choose a version"),
            *(_choice(version) for version in versions if version.channel != Channel.WITHDRAWN),
        ]
        fields: Any = self.fields
        fields["from_versions"].choices = [_choice(version) for version in versions]
        fields["plans"].choices = list(Plan.objects.values_list("slug", "name"))

    def clean_hosts(self) -> list[str]:
        return [typed] if (typed := self.cleaned_data["hosts"]) else []


def _choice(version: Version) -> tuple[str, str]:
    return version.version, f"{version}{'' if version.channel == Channel.STABLE else f' ({version.channel})'}"
