"""What a plan means, in one sentence."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import takewhile

from insights.console.plans import CollectionRead, PlanStage, QueryPlan, walk
from provisioning.domain.text import counted, listed

# Examining up to twice what is needed is as good as an index usually gets.
FAIR_RATIO, BAD_RATIO = 2, 10
# Below this many, no plan is slow.
FEW = 100
# After any other step, such as a group, the documents are no longer those that an index holds.
_FINDING = re.compile(r".*SCAN|IDHACK|(GEO_NEAR|TEXT|AND)_.*|FETCH|OR|SORT_MERGE|MATCH|\$match")
_UNPACKING = ("$_internalUnpackBucket", "UNPACK_TS_BUCKET")


class Tone(StrEnum):
    GOOD = "good"
    NEUTRAL = "neutral"
    WARNING = "warning"
    BAD = "bad"


@dataclass(frozen=True)
class Verdict:
    code: str
    tone: Tone
    sentence: str
    # The collection on which an index would help.
    index_on: str | None = None


def verdict_on(plan: QueryPlan) -> Verdict:
    """Return the worst verdict on any collection that the query reads."""
    if plan.milliseconds is None:
        return _unfinished(plan)
    found = [_on_its_shard(_of_reading(reading), reading) for reading in plan.readings]
    found += [_of_join(step) for step in walk(plan.steps) if step.joins and step.scans]
    found += [
        _of_graph(step)
        for step in walk(plan.steps)
        if step.stage == "$graphLookup" and step.documents is None
    ]
    nothing = Verdict(
        "no_collection", Tone.NEUTRAL, "This pipeline reads no collection, so it needs no index."
    )
    return max(found, key=lambda verdict: list(Tone).index(verdict.tone), default=nothing)


def _on_its_shard(verdict: Verdict, reading: CollectionRead) -> Verdict:
    """Prefix a verdict with the shard that its figures come from."""
    return replace(verdict, sentence=f"On {reading.shard}: {verdict.sentence}") if reading.shard else verdict


def _unfinished(plan: QueryPlan) -> Verdict:
    start = "The query did not finish in time"
    for reading in plan.readings:
        if any(step.scans and step.filters for step in walk(reading.steps)):
            said = f"{start}: no index fits its filter, so MongoDB reads all of {reading.collection}."
            return Verdict("too_slow", Tone.BAD, said, reading.collection)
        if _sort_after_finding(reading):
            said = f"{start}: it sorts in memory, which an index that ends in the sort's fields would avoid."
            return Verdict("too_slow", Tone.BAD, said, reading.collection)
    return Verdict("too_slow", Tone.BAD, f"{start}, so this is its query plan without execution statistics.")


def _of_join(step: PlanStage) -> Verdict:
    read = step.documents or 0
    said = (
        f"The join uses no index on {step.joins} and reads {counted(read, 'document')} there; "
        "an index on the field that it joins by would avoid that."
    )
    return Verdict("join_scan", Tone.BAD if read >= FEW else Tone.WARNING, said, step.joins)


def _of_graph(step: PlanStage) -> Verdict:
    said = (
        f"MongoDB does not say what $graphLookup reads in {step.joins}; "
        "without an index on its connectToField, it scans that collection at every step."
    )
    return Verdict("join_unknown", Tone.NEUTRAL, said, step.joins)


def _own_cost(reading: CollectionRead) -> tuple[int, int]:
    """Return the keys and documents examined, less the joins', which the slot-based engine counts in."""
    joins = [step for step in reading.steps if step.joins and not step.stage.startswith("$")]
    keys, documents = sum(step.keys or 0 for step in joins), sum(step.documents or 0 for step in joins)
    return (reading.keys or 0) - keys, (reading.documents or 0) - documents


def _of_reading(reading: CollectionRead) -> Verdict:
    finding = _finding(reading)
    if not finding:
        if reading.steps[0].stage == "EOF":
            said = "MongoDB reads nothing: the collection does not exist, or no document can match."
            return Verdict("nothing", Tone.NEUTRAL, said)
        return Verdict(
            "no_search", Tone.NEUTRAL, "MongoDB answers this without searching, so it needs no index."
        )
    keys, documents = _own_cost(reading)
    matched, sort = finding[-1].returned or 0, _sort_after_finding(reading)
    examined = max(keys, documents)
    # An index scan reads one key beyond its range.
    is_wasteful = examined > FAIR_RATIO * matched + bool(keys)
    tone = Tone.BAD if examined >= FEW and examined > BAD_RATIO * matched else Tone.WARNING
    spills = " and on disk" if sort and sort.used_disk else ""
    sorting = f", then sorts in memory{spills}" if sort else ""
    fields = "the filter's and the sort's fields" if sort else "the filter's fields"
    scans = any(step.scans for step in walk(finding))
    names = list(dict.fromkeys(step.index for step in walk(finding) if step.index))
    using = (
        f"the {'indexes' if len(names) > 1 else 'index'} {listed(names)}" if names else "the clustered key"
    )
    read = counted(documents, "document")
    cost = f"{counted(keys, 'key')} and {read}"

    if scans and is_wasteful:
        said = (
            f"No index is used: MongoDB reads {read} of {reading.collection} to find "
            f"{matched:,}{sorting}; an index on {fields} would avoid that."
        )
        return Verdict("collection_scan", tone, said, reading.collection)
    if is_wasteful and not finding[0].stage.startswith("GEO_NEAR"):
        said = (
            f"MongoDB uses {using}, but examines {cost} to find {matched:,}{sorting}; "
            f"an index that fits {fields} better would avoid that."
        )
        return Verdict("weak_index", tone, said, reading.collection)
    if sort:
        said = (
            f"MongoDB {'scans the collection' if scans else f'uses {using}'}, and sorts "
            f"{counted(matched, 'document')} in memory{spills}; an index that ends in the sort's fields "
            "would give them in order."
        )
        return Verdict("memory_sort", Tone.BAD if spills else Tone.WARNING, said, reading.collection)
    if scans:
        said = f"MongoDB reads {read} without an index and needs {matched:,}, so an index would gain little."
        return Verdict("needed_scan", Tone.NEUTRAL, said)
    if keys and not documents and matched:
        said = f"MongoDB answers from {using} alone, with {counted(keys, 'key')} and no document read."
        return Verdict("covered", Tone.GOOD, said)
    return Verdict("index", Tone.GOOD, f"MongoDB uses {using}, and examines only {cost} to find {matched:,}.")


def _finds(step: PlanStage) -> bool:
    return bool(_FINDING.fullmatch(step.stage))


def _finding(reading: CollectionRead) -> list[PlanStage]:
    return list(takewhile(_finds, reading.steps))


def _sort_after_finding(reading: CollectionRead) -> PlanStage | None:
    """Return a sort stage that an index could replace. None can replace a sort by text score."""
    for step in reading.steps:
        if step.sorts:
            return None if "$meta" in step.detail else step
        if not (_finds(step) or step.stage.startswith("PROJECTION") or step.stage in _UNPACKING):
            break
    return None
