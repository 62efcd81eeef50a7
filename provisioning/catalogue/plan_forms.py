"""The forms in which an operator adds or edits a plan."""

import json
import re
from typing import Any

from django import forms

from controlplane.text import bare
from provisioning.domain.amounts import MEGABYTES, amount
from provisioning.domain.layout import MAX_DELAY_SECONDS, MAX_MEMBERS, MemberConfig
from provisioning.models import Channel, Topology

MEMBER_CONFIG_FIELDS = list(MemberConfig().to_mongo())


class MemoryField(forms.CharField):
    def clean(self, value: Any) -> int:
        if (megabytes := amount(super().clean(value), MEGABYTES)) is None:
            raise forms.ValidationError("Give a size, such as 1024 or 2.5 GB.")
        return megabytes


class DollarsField(forms.DecimalField):
    widget = forms.TextInput

    def __init__(self, **options: Any) -> None:
        super().__init__(max_digits=9, decimal_places=2, **options)

    def to_python(self, value: Any) -> Any:
        return super().to_python(
            re.sub(r"^\$|,(?=\d{3}(?!\d))", "", bare(str("" if value is None else value)))
        )


class MembersField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        return json.dumps(value) if any(value) else len(value)

    def clean(self, value: Any) -> list[dict[str, Any]]:
        try:
            given = json.loads(re.sub("[\u201c\u201d]", '"', bare(super().clean(value))))
        except (ValueError, RecursionError):
            given = None
        if type(given) is int and 1 <= given <= MAX_MEMBERS:
            return [{}] * given
        if not (isinstance(given, list) and all(map(_is_member_config, given))):
            listing = f"a JSON list of objects with {', '.join(MEMBER_CONFIG_FIELDS)}"
            raise forms.ValidationError(f"Give a number from 1 to {MAX_MEMBERS}, or {listing}.")
        return given


def _is_member_config(fields: Any) -> bool:
    return isinstance(fields, dict) and all(
        name in MEMBER_CONFIG_FIELDS
        and isinstance(value, int | float)
        and (
            0 <= value <= MAX_DELAY_SECONDS if name in ("priority", "secondaryDelaySecs") else value in (0, 1)
        )
        for name, value in fields.items()
    )


class PlanForm(forms.Form):
    name = forms.CharField(max_length=80)
    description = forms.CharField(max_length=300, required=False)
    topology = forms.ChoiceField(choices=Topology.choices, initial=Topology.REPLICA_SET)
    members = MembersField(
        max_length=2000,
        initial=3,
        help_text='A number, or a list of member configurations: [{}, {}, {"arbiterOnly": true}].',
    )
    shards = forms.IntegerField(
        required=False,
        help_text="Only for a sharded cluster. Each shard and the config servers get the members above.",
    )
    sandboxes = forms.IntegerField(
        label="Sandboxes per server", initial=0, help_text="0 means that servers are not shared."
    )
    memory_mb = MemoryField(
        label="Memory", max_length=40, initial=1024, help_text="In MB, or with a unit, such as 2.5 GB."
    )
    cpu_weight = forms.IntegerField(
        label="CPU weight",
        initial=100,
        help_text="A member's share of a busy host's CPU. An ordinary process has 100.",
    )
    io_mb_per_second = forms.IntegerField(
        label="Disk speed (MB/s)",
        initial=250,
        help_text="Applies to reads and to writes separately. 0 means no limit.",
    )
    price = DollarsField(label="Price ($ a month)")
    storage_gb = forms.FloatField(label="Included storage (GB)", help_text="For a sandbox, its quota.")
    price_per_extra_gb = DollarsField(label="Price per extra GB ($ a month)", initial=0)
    channels = forms.MultipleChoiceField(
        label="Release channels",
        choices=[choice for choice in Channel.choices if choice[0] != Channel.WITHDRAWN],
        initial=[Channel.STABLE],
        widget=forms.CheckboxSelectMultiple,
    )


class NewPlanForm(PlanForm):
    slug = forms.CharField(max_length=80, help_text="The plan's name in the API. It cannot be changed later.")
