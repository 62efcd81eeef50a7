"""The fields that name a time to restore to."""

from typing import Any

from django import forms
from django.utils import timezone

from provisioning.web.forms import AS_TYPED


class MomentFields(forms.Form):
    at = forms.CharField(
        label="Time",
        max_length=80,
        help_text="Writes up to this instant are included.",
        widget=forms.TextInput(AS_TYPED),
    )
    time_zone = forms.CharField(
        max_length=80,
        required=False,
        help_text="Such as America/New_York, CET or +5:30. A zone written in the time itself comes first.",
        widget=forms.TextInput(AS_TYPED | {"list": "time-zones"}),
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        now = timezone.now()
        self.initial = {"at": f"{now:%Y-%m-%d %H:%M:%S}", "time_zone": "UTC", **self.initial}
        if not self.is_bound:
            self.fields["at"].widget.attrs["data-now"] = now.isoformat(timespec="seconds")
