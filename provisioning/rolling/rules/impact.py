"""Computes a roll's impact on the application from the canary's measurements."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Watch:
    """One unbroken run of the canary. A pause, or a canary that is killed, makes several."""

    began_at: float
    ended_at: float
    writes: int
    longest_gap: float
    errors: int
    error_samples: list[str]


def impact(
    watches: Iterable[Watch],
    began_at: float,
    ended_at: float,
    elections: int | None,
    member_seconds: Mapping[str, float],
) -> dict[str, Any]:
    """Returns the impact report. Unmeasured values are None, and time without a canary is "uncovered"."""
    watches = list(watches)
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
    }
