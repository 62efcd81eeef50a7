"""The fields of pages for a time and for a length of time."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django import forms
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from controlplane.refusals import Refusal
from controlplane.text import bare, folded
from controlplane.times import durations
from controlplane.times.durations import Quantity
from controlplane.times.moments import read_moment
from controlplane.times.reader import reader_zone


class SuggestingInput(forms.TextInput):
    """Takes any text, and offers the usual values."""

    def __init__(self, suggestions: Sequence[str] = (), **attributes: str) -> None:
        super().__init__(
            {"autocomplete": "off", "autocapitalize": "none", "spellcheck": "false"} | attributes
        )
        self.suggestions = suggestions

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        if not self.suggestions:
            return super().render(name, value, attrs, renderer)
        key = f"{attrs['id']}_suggestions"
        options = format_html_join("", '<option value="{}"></option>', zip(self.suggestions))
        field = super().render(name, value, attrs | {"list": key}, renderer)
        return format_html('{}<datalist id="{}">{}</datalist>', field, key, options)


class DurationField(forms.Field):
    """Cleans to a number of `unit`, and shows one in words. With `may_be_never`, "never" is None."""

    def __init__(
        self,
        unit: str,
        *,
        min_value: int = 0,
        max_value: int = 10**9,
        whole: bool = True,
        may_be_never: bool = False,
        needs_unit: bool = False,
        suggestions: Sequence[str] = (),
        placeholder: str = "",
        **options: Any,
    ) -> None:
        self.quantity, self.may_be_never = Quantity(unit, whole), may_be_never
        self.min_value, self.max_value, self.needs_unit = min_value, max_value, needs_unit
        forms_taken = f"Such as {durations.FORMS}." + ("" if needs_unit else f" A number alone is {unit}.")
        widget = SuggestingInput(suggestions, placeholder=placeholder, title=forms_taken)
        super().__init__(widget=widget, **options)

    def prepare_value(self, value: Any) -> Any:
        return self.quantity.words(value) if isinstance(value, int | float) else value

    def clean(self, value: Any) -> float | None:
        typed = super().clean(bare("" if value is None else str(value)))
        if not typed or (self.may_be_never and folded(typed) == "never"):
            return None
        if self.needs_unit and not re.search("[a-z:]", folded(typed)):
            raise forms.ValidationError("Add the unit, as in 8 hours or 7 days.", "invalid")
        try:
            number = self.quantity.read(typed)
        except Refusal as refusal:
            raise forms.ValidationError(str(refusal), "invalid") from None
        if not self.min_value <= number <= self.max_value:
            least, most, read = map(self.quantity.words, (self.min_value, self.max_value, number))
            raise forms.ValidationError(f"Give a time from {least} to {most}. This was read as {read}.")
        return number


class MomentField(forms.CharField):
    """Cleans to a datetime. One that names no zone is in `time_zone`, or else in the reader's."""

    time_zone = ""

    def __init__(self, placeholder: str = "", **options: Any) -> None:
        super().__init__(max_length=100, widget=SuggestingInput(placeholder=placeholder), **options)

    def clean(self, value: Any) -> datetime | None:
        if not (typed := super().clean(bare(value or ""))):
            return None
        try:
            return read_moment(typed, self.time_zone or str(reader_zone()))
        except Refusal as refusal:
            raise forms.ValidationError(str(refusal), refusal.code) from None
