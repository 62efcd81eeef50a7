"""The forms of the Indexes and Slow operations tabs."""

from collections.abc import Iterable
from typing import Any

from django import forms

from controlplane.times.forms import DurationField
from insights.indexes.definitions import MAX_TTL_SECONDS
from insights.profiler.services import MAX_MINUTES, MAX_SLOW_MS
from provisioning.web.forms import AS_TYPED

TIMERS = ("15 minutes", "1 hour", "8 hours", "1 day", "7 days")


def _typed(label: str, example: str, help_text: str = "", required: bool = False) -> forms.CharField:
    widget = forms.TextInput(AS_TYPED | {"placeholder": example, "class": "typed"})
    return forms.CharField(label=label, required=required, help_text=help_text, widget=widget)


class ProfilerForm(forms.Form):
    slow_ms = DurationField("milliseconds", label="Threshold (slowms)", max_value=MAX_SLOW_MS)
    minutes = DurationField(
        "minutes",
        label="Turn off after",
        min_value=1,
        max_value=MAX_MINUTES,
        suggestions=TIMERS,
        required=False,
    )


class IndexForm(forms.Form):
    collection = forms.CharField(strip=False, widget=forms.TextInput(AS_TYPED | {"list": "collections"}))
    keys = _typed(
        "Keys",
        "{status: 1, created: -1}",
        "Put equality fields first, then sort fields, then range fields. Other kinds: "
        '{title: "text"}, {place: "2dsphere"}, {user: "hashed"}, {"details.$**": 1}.',
        required=True,
    )
    name = _typed("Name", "", "Left empty, it is made from the keys.")
    unique = forms.BooleanField(required=False, label="Unique: refuse two documents with the same keys")
    sparse = forms.BooleanField(required=False, label="Sparse: leave out documents that lack the fields")
    partial_filter = _typed("Partial filter", '{status: "open"}', "Index only the documents that match.")
    expire_after_seconds = DurationField(
        "seconds",
        label="Expire after (TTL)",
        placeholder="30 days",
        max_value=MAX_TTL_SECONDS,
        required=False,
        help_text="MongoDB deletes each document this long after the date in the field. "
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
