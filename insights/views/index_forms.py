"""The forms of the Indexes and Slow operations tabs."""

from collections.abc import Iterable, Mapping
from typing import Any

from django import forms

from insights.indexes.definitions import MAX_TTL_SECONDS
from insights.profiler.services import MAX_MINUTES, MAX_SLOW_MS, USUAL_MINUTES
from provisioning.domain.amounts import SECONDS, amount
from provisioning.web.forms import AS_TYPED

MILLISECONDS = {"": 1, "ms": 1, "s": 1000}
DAY = SECONDS["day"]
LIFETIMES = (
    SECONDS
    | dict.fromkeys(("w", "wk", "wks", "week", "weeks"), 7 * DAY)
    | dict.fromkeys(("mo", "mos", "month", "months"), 30 * DAY)
    | dict.fromkeys(("y", "yr", "yrs", "year", "years"), 365 * DAY)
)
TIMERS = [
    (15, "15 minutes"),
    (USUAL_MINUTES, "1 hour"),
    (480, "8 hours"),
    (1440, "1 day"),
    (MAX_MINUTES, "7 days"),
]


def _typed(label: str, example: str, help_text: str = "", required: bool = False) -> forms.CharField:
    widget = forms.TextInput(AS_TYPED | {"placeholder": example, "class": "typed"})
    return forms.CharField(label=label, required=required, help_text=help_text, widget=widget)


def _amount(typed: str, units: Mapping[str, int], most: int, example: str) -> int:
    if (number := amount(typed, units)) is None or number > most:
        raise forms.ValidationError(f"Give a time from 0 to {most:,}, such as {example}.")
    return number


class ProfilerForm(forms.Form):
    slow_ms = forms.CharField(
        label="Slow from (ms)", widget=forms.TextInput(AS_TYPED | {"inputmode": "numeric"})
    )
    minutes = forms.TypedChoiceField(
        label="Turn off after", choices=TIMERS, coerce=int, required=False, empty_value=None
    )

    def clean_slow_ms(self) -> int:
        return _amount(self.cleaned_data["slow_ms"], MILLISECONDS, MAX_SLOW_MS, "100 ms")


class IndexForm(forms.Form):
    collection = forms.CharField(strip=False, widget=forms.TextInput(AS_TYPED | {"list": "collections"}))
    keys = _typed(
        "Keys",
        "{status: 1, created: -1}",
        "Fields compared for equality first, then those sorted by, then ranges. Other kinds: "
        '{title: "text"}, {place: "2dsphere"}, {user: "hashed"}, {"details.$**": 1}.',
        required=True,
    )
    name = _typed("Name", "", "Left empty, it is made from the keys.")
    unique = forms.BooleanField(required=False, label="Unique: refuse two documents with the same keys")
    sparse = forms.BooleanField(required=False, label="Sparse: leave out documents that lack the fields")
    partial_filter = _typed("Partial filter", '{status: "open"}', "Index only the documents that match.")
    expire_after_seconds = _typed(
        "Expire after (TTL)",
        "30 days",
        "MongoDB deletes each document this long after the date in the field. "
        "You are shown how many would go at once, and asked first.",
    )
    weights = _typed("Text weights", "{title: 10, body: 1}")
    default_language = _typed("Text language", "english")
    wildcard_projection = _typed("Wildcard projection", "{details: 1}", 'The fields that {"$**": 1} covers.')
    collation = _typed(
        "Collation", '{locale: "en", strength: 2}', "Only queries with the same one use the index."
    )

    @property
    def basics(self) -> Iterable[Any]:
        return [self[name] for name in ("collection", "keys", "name", "unique")]

    @property
    def options(self) -> Iterable[Any]:
        return [field for field in self if field not in self.basics]

    def clean_expire_after_seconds(self) -> int | None:
        typed = self.cleaned_data["expire_after_seconds"]
        if not typed:
            return None
        if (seconds := amount(typed, LIFETIMES)) is None or seconds > MAX_TTL_SECONDS:
            raise forms.ValidationError(
                "Give one number and its unit, up to 68 years, such as 90 minutes, 30 days or 6 months."
            )
        return seconds
