"""Whether a read did the same before and after a change."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct

TIMED_OUT = "MaxTimeMSExpired"
# The engines count a key or a document more or less for the same work.
COST_RATIO, COST_MARGIN = 1.25, 20


class Aspect(StrEnum):
    """How a read differs, the gravest first."""

    ERROR = "error"
    RESULT = "result"
    PLAN = "plan"
    COST = "cost"


class Cause(StrEnum):
    """Why a read's result was not compared."""

    VOLATILE = "It depends on chance, the clock or JavaScript, so it was only checked for errors."
    UNSTEADY = "Its result varies from run to run, or MongoDB does not define it."
    FAILS_BEFORE = "It fails on the copy before the change too."
    TOO_SLOW = "It takes too long on the copy before the change."
    OUT_OF_TIME = "The replay ran out of time before it."


class Facts(Struct, frozen=True):
    """What the report says of one run of a read."""

    # MongoDB's name for the error. Its message can quote values.
    error: str | None = None
    # Returned or counted; for a distinct, its values.
    documents: int | None = None
    plan: str | None = None
    keys_examined: int | None = None
    documents_examined: int | None = None


@dataclass(frozen=True)
class Trial:
    """One run of a read."""

    facts: Facts
    digest: int | None = None
    # Of the read with every order defined. None if that could not be run.
    pinned_digest: int | None = None
    is_cut: bool = False


@dataclass(frozen=True)
class Finding:
    differs: tuple[Aspect, ...] = ()
    cause: Cause | None = None


def compare(before: Sequence[Trial], after: Sequence[Trial], is_volatile: bool) -> Finding:
    """Compares several runs on each side. Only what they agree on can count as a difference."""
    if errors := {trial.facts.error for trial in before} - {None}:
        return Finding(cause=Cause.TOO_SLOW if TIMED_OUT in errors else Cause.FAILS_BEFORE)
    if not (before and after):
        return Finding(cause=Cause.OUT_OF_TIME)
    if failures := sum(bool(trial.facts.error) for trial in after):
        return Finding((Aspect.ERROR,)) if failures == len(after) else Finding(cause=Cause.UNSTEADY)
    if is_volatile:
        return Finding(cause=Cause.VOLATILE)
    is_identical = bool({trial.digest for trial in before} & {trial.digest for trial in after})
    pinned = _differs([t.pinned_digest for t in before], [t.pinned_digest for t in after])
    result = (pinned and not is_identical) or _total_differs(before, after)
    plan = _differs([t.facts.plan for t in before], [t.facts.plan for t in after])
    # With other documents chosen by chance, the same plan has another cost.
    cost = (is_identical or result or plan) and _cost_differs(before, after)
    found = {Aspect.RESULT: result, Aspect.PLAN: plan, Aspect.COST: cost}
    is_open = pinned is None and not (is_identical or result)
    return Finding(tuple(aspect for aspect in found if found[aspect]), Cause.UNSTEADY if is_open else None)


def _differs(before: Sequence[object], after: Sequence[object]) -> bool | None:
    """Returns None unless each side is known, and the same in all its runs."""
    if None in (*before, *after) or len(set(before)) > 1 or len(set(after)) > 1:
        return None
    return before[0] != after[0]


def _total_differs(before: Sequence[Trial], after: Sequence[Trial]) -> bool | None:
    """Of a long result only the start is read, and its length stands in for the rest."""
    is_cut = any(trial.is_cut for trial in (*before, *after))
    return is_cut and _differs([t.facts.documents for t in before], [t.facts.documents for t in after])


def _cost_differs(before: Sequence[Trial], after: Sequence[Trial]) -> bool:
    old, new = _costs(before), _costs(after)
    if not (old and new):
        return False
    return any(min(high) > COST_RATIO * max(low) + COST_MARGIN for low, high in ((old, new), (new, old)))


def _costs(trials: Sequence[Trial]) -> list[int]:
    explained = (trial.facts for trial in trials if trial.facts.documents_examined is not None)
    return [(facts.keys_examined or 0) + (facts.documents_examined or 0) for facts in explained]
