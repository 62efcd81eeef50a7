"""Computes a roll's impact on the application from the canary's measurements."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from provisioning.rolling.rules.latency import Buckets, WorstLatencies


@dataclass(frozen=True)
class Watch:
    """One unbroken run of the canary. A pause, or a canary that is killed, makes several."""

    began_at: float
    ended_at: float
    writes: int
    longest_gap: float
    errors: int
    error_samples: list[str]
    # The slowest write of each bucket, from `began_at` on.
    bucket_seconds: float = 0
    worst_ms: Buckets = field(default_factory=list)


def impact(
    watches: Iterable[Watch],
    began_at: float,
    ended_at: float,
    elections: int | None,
    member_seconds: Mapping[str, float],
) -> dict[str, Any]:
    """Returns the impact report. Unmeasured values are None, and time without a canary is "uncovered"."""
    watches = list(watches)
    with_series = [watch for watch in watches if watch.worst_ms]
    covered = sum(max(0.0, min(w.ended_at, ended_at) - max(w.began_at, began_at)) for w in watches)
    return {
        "longest_write_gap_seconds": round(max(w.longest_gap for w in watches), 3) if watches else None,
        "writes": sum(watch.writes for watch in watches),
        "errors": sum(watch.errors for watch in watches) if watches else None,
        "error_samples": sorted({sample for watch in watches for sample in watch.error_samples}),
        "elections": elections,
        "covered_seconds": round(covered, 1),
        "uncovered_seconds": round(max(0.0, ended_at - began_at - covered), 1),
        "members": [{"address": a, "seconds": round(s, 2)} for a, s in member_seconds.items()],
    } | ({"latency": _latency(with_series)} if with_series else {})


def _latency(watches: Sequence[Watch]) -> dict[str, Any]:
    """Joins the watches' series into one. The buckets between two are None."""
    joined, began_at = WorstLatencies(), min(watch.began_at for watch in watches)
    joined.bucket_seconds = max(watch.bucket_seconds for watch in watches)
    for watch in watches:
        size, offset = watch.bucket_seconds, watch.began_at - began_at
        for number, milliseconds in enumerate(watch.worst_ms):
            if milliseconds is not None:
                middle = offset + (number + 0.5) * size
                joined.add(middle, middle, milliseconds)
    return {
        "began_at": round(began_at, 3),
        "bucket_seconds": joined.bucket_seconds,
        "worst_ms": joined.worst_ms,
    }
