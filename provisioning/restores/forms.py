"""The fields that name a time to restore to."""

from typing import Any

from django import forms
from django.utils import timezone

from controlplane.times.forms import MomentField, SuggestingInput
from controlplane.times.moments import is_relative, shown_in
from controlplane.times.reader import reader_zone
from controlplane.times.zones import zone_names


class MomentFields(forms.Form):
    at = MomentField(
        label="Time",
        help_text="Such as 2026-03-01 14:05:09, 06:30 or 15 minutes ago. Writes up to then are included.",
    )
    time_zone = forms.CharField(
        max_length=80,
        required=False,
        help_text="Such as America/New_York, CET or +5:30. Ignored if the time itself names a zone.",
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        now = timezone.now().astimezone(reader_zone()).replace(tzinfo=None).isoformat(" ", "seconds")
        self.initial = {"at": now, "time_zone": str(reader_zone()), **self.initial}
        self.fields["time_zone"].widget = SuggestingInput(zone_names())
        at: Any = self.fields["at"]
        at.time_zone = (self["time_zone"].data or "").strip()

    def clean(self) -> dict[str, Any]:
        given = super().clean() or {}
        given.pop("time_zone", None)
        if (at := given.get("at")) and is_relative(self["at"].data):
            # "15 minutes ago" would have moved on by the time that its review is confirmed.
            self.data = self.data.copy()  # type: ignore[attr-defined]
            self.data["at"] = shown_in(at, at.tzinfo)
        return given
