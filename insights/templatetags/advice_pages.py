import math
from collections.abc import Mapping, Sequence
from typing import Any

from django import template

from controlplane.times.durations import exact_duration
from insights.advice.rules.additions import Addition
from insights.advice.rules.indexes import Index, Keys, is_wildcard
from insights.console.printer import shell_text
from insights.indexes.params import BuildParams
from insights.profiler.models import Profiler
from insights.profiler.services import USUAL_MINUTES, profiler_of
from insights.views.index_forms import ProfilerForm
from provisioning.models import Operation
from provisioning.templatetags.database_pages import measured

register = template.Library()
register.simple_tag(profiler_of)


@register.simple_tag
def profiler_form(profiler: Profiler) -> ProfilerForm:
    """A timer that runs is kept unless another is chosen."""
    minutes = "" if profiler.enabled else USUAL_MINUTES
    form = ProfilerForm(initial={"slow_ms": profiler.slow_ms, "minutes": minutes})
    if profiler.enabled:
        form.fields["minutes"].widget.attrs["placeholder"] = "Unchanged"
    return form


@register.filter
def typed(value: Keys | Mapping[str, Any]) -> str:
    """Keys or a document, as one would type them."""
    return shell_text(dict(value)) if value else ""


@register.filter
def shown_keys(index: Index) -> str:
    """MongoDB keeps a text index's fields among its weights."""
    keys: dict[str, Any] = {}
    for name, direction in index.keys:
        if name == "_fts":
            keys |= dict.fromkeys(index.options.get("weights", {}), "text")
        elif name != "_ftsx":
            keys[name] = direction
    return shell_text(keys)


@register.filter
def traits(index: Index) -> list[str]:
    options, collation = index.options, index.collation
    weights = {name: weight for name, weight in options.get("weights", {}).items() if weight != 1}
    found = {
        "unique": index.is_unique,
        "sparse": index.is_sparse,
        "wildcard": any(map(is_wildcard, index.fields)),
        f"covers {typed(options.get('wildcardProjection', {}))}": "wildcardProjection" in options,
        f"partial {typed(index.partial or {})}": index.partial,
        f"TTL {_lifetime(index)}": index.is_ttl,
        f"weights {typed(weights)}": weights,
        f"collation {collation.get('locale')}, strength {collation.get('strength')}": collation,
    }
    return [trait for trait, applies in found.items() if applies]


def _lifetime(index: Index) -> str:
    seconds = float(str(index.options.get("expireAfterSeconds", 0)))
    # Old servers took NaN here.
    return exact_duration(int(seconds)) if math.isfinite(seconds) else str(seconds)


@register.filter
def is_among(addition: Addition, builds: Sequence[Operation]) -> bool:
    keys = tuple(map(tuple, addition.keys))
    return any(
        (BuildParams.of(build).collection, BuildParams.of(build).keys) == (addition.collection, keys)
        for build in builds
    )


@register.filter
def millis(value: float) -> str:
    return "< 1 ms" if value < 1 else measured(value / 1000)


@register.filter
def figure(value: float | None) -> str:
    if value is None:
        return "Unknown"
    return f"{value:,.0f}" if value >= 10 or value == int(value) else f"{value:.1f}"


@register.filter
def plan_in_words(summary: str) -> str:
    return "Reads the whole collection" if summary == "COLLSCAN" else summary
