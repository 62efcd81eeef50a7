"""What a rehearsal reports of the reads that it replayed: shapes and counts, and no values."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from msgspec import Struct

from controlplane.times.durations import duration
from insights.advice.rules.shapes import Shape
from insights.rehearsal.rules.comparison import Aspect, Cause, Facts, Finding, Trial, compare
from insights.rehearsal.rules.sample import Read, Sample
from provisioning.domain.text import counted


class Verdict(StrEnum):
    NOTHING_RECORDED = "nothing_recorded"
    NOTHING_COMPARED = "nothing_compared"
    SAME = "same"
    DIFFERENT = "different"


class Difference(Struct):
    collection: str
    shape: str
    differs: list[Aspect]
    # Of the shape's examples.
    differing: int
    replayed: int
    # Of the example that differs most gravely.
    before: Facts
    after: Facts


class NotCompared(Struct):
    collection: str
    shape: str
    cause: str


class Report(Struct):
    verdict: Verdict
    summary: str
    seconds: int
    recorded: int
    replayed: int
    shapes: int
    compared: int
    differences: list[Difference]
    not_compared: list[NotCompared]
    notes: list[str]


@dataclass
class Replay:
    """One read's runs."""

    read: Read
    is_volatile: bool = False
    before: list[Trial] = field(default_factory=list)
    after: list[Trial] = field(default_factory=list)

    @property
    def finding(self) -> Finding:
        return compare(self.before, self.after, self.is_volatile)


def report(sample: Sample, replays: Sequence[Replay], seconds: int, notes: Sequence[str]) -> Report:
    by_shape: dict[str, list[Replay]] = defaultdict(list)
    for replay in replays:
        by_shape[replay.read.shape.digest].append(replay)
    differences, not_compared = [], []
    for own in by_shape.values():
        shape, causes = own[0].read.shape, [replay.finding.cause for replay in own]
        if any(replay.finding.differs for replay in own):
            differences.append(_difference(shape, own))
        elif all(causes) or Cause.UNSTEADY in causes:
            cause = Cause.UNSTEADY if Cause.UNSTEADY in causes else causes[0]
            not_compared.append(NotCompared(shape.collection, str(shape), str(cause)))
    differences.sort(key=lambda found: (_rank(found.differs), found.collection, found.shape))
    compared = len(by_shape) - len(not_compared)
    verdict, summary = _verdict(sample, seconds, compared, len(differences), len(not_compared))
    return Report(
        verdict,
        summary,
        seconds,
        recorded=sample.recorded,
        replayed=sum(bool(replay.after) for replay in replays),
        shapes=len(by_shape),
        compared=compared,
        differences=differences,
        not_compared=sorted(not_compared, key=lambda left: (left.collection, left.shape)),
        notes=[*notes, *_gaps(sample, replays)],
    )


def _rank(differs: Sequence[Aspect]) -> list[bool]:
    return [aspect not in differs for aspect in Aspect]


def _difference(shape: Shape, replays: Sequence[Replay]) -> Difference:
    differing = [replay for replay in replays if replay.finding.differs]
    gravest = min(differing, key=lambda replay: _rank(replay.finding.differs))
    return Difference(
        shape.collection,
        str(shape),
        [aspect for aspect in Aspect if any(aspect in replay.finding.differs for replay in differing)],
        len(differing),
        sum(bool(replay.after) for replay in replays),
        gravest.before[0].facts,
        gravest.after[0].facts,
    )


def _verdict(sample: Sample, seconds: int, compared: int, differing: int, left: int) -> tuple[Verdict, str]:
    unknown = "so this says nothing about the application's queries."
    if not (sample.recorded or sample.too_large):
        return Verdict.NOTHING_RECORDED, f"No read was recorded in {duration(seconds)}, {unknown}"
    if not compared:
        return Verdict.NOTHING_COMPARED, f"None of the recorded reads could be compared, {unknown}"
    shapes, rest = counted(compared, "query shape"), f" {left:,} more could not be compared." if left else ""
    if differing:
        verb = "differs" if differing == 1 else "differ"
        return Verdict.DIFFERENT, f"{differing:,} of {shapes} {verb} after the change.{rest}"
    return Verdict.SAME, f"No difference in result, plan or cost in the {shapes} compared.{rest}"


def _gaps(sample: Sample, replays: Sequence[Replay]) -> Iterator[str]:
    if sample.too_large:
        yield f"{counted(sample.too_large, 'read was', 'reads were')} too large to record."
    if sample.left_out:
        yield f"The sample was full, so {counted(sample.left_out, 'read')} of other shapes went unused."
    if cut := sum(any(trial.is_cut for trial in replay.before) for replay in replays):
        yield f"Of {counted(cut, 'long result')}, only the start and the length were compared."
    if skipped := sum(r.finding.cause in (Cause.TOO_SLOW, Cause.OUT_OF_TIME) for r in replays):
        yield f"{counted(skipped, 'read was', 'reads were')} not compared, for lack of time."
