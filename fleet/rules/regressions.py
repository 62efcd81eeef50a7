"""Compares an application's traffic after a version change with its traffic before."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

# A mean of fewer operations than this says little, and nor does a share of them.
MIN_OPERATIONS = 100
MIN_OPERATIONS_OF_A_KIND = 20
# Slower is twice as long and 3 ms more. A busy host alone multiplies times that are below a millisecond.
SLOWER_FACTOR, SLOWER_MARGIN_MS = 2, 3
FAILING_FACTOR, FAILING_MARGIN = 3, 0.01
MIN_FAILURES = 10
# An election or one large query spoils an interval or two. A bad version spoils them all.
SUSTAINED_INTERVALS = 3

# The counters of MongoDB's `top`. Aggregations and findAndModify are among its commands.
KINDS = {
    "queries": "queries",
    "commands": "commands",
    "insert": "inserts",
    "update": "updates",
    "remove": "deletes",
}
GROUPS = {"Queries and commands": ("queries", "commands"), "Writes": ("insert", "update", "remove")}


@dataclass(frozen=True)
class Traffic:
    """What members counted over some time."""

    # By "kind namespace": the number of operations, and their microseconds in all.
    timings: dict[str, tuple[int, int]] = field(default_factory=dict)
    commands: int = 0
    failed: int = 0

    @classmethod
    def total(cls, parts: Iterable["Traffic"]) -> "Traffic":
        timings: dict[str, tuple[int, int]] = {}
        commands = failed = 0
        for part in parts:
            commands, failed = commands + part.commands, failed + part.failed
            for key, (count, micros) in part.timings.items():
                so_far = timings.get(key, (0, 0))
                timings[key] = (so_far[0] + count, so_far[1] + micros)
        return cls(timings, commands, failed)

    def since(self, earlier: "Traffic") -> "Traffic":
        """Subtracts an earlier reading of the same process. Dropping a collection resets its counters."""
        timings = {}
        for key, (count, micros) in self.timings.items():
            earlier_count, earlier_micros = earlier.timings.get(key, (0, 0))
            if count > earlier_count and micros >= earlier_micros:
                timings[key] = (count - earlier_count, micros - earlier_micros)
        return Traffic(timings, self.commands - earlier.commands, self.failed - earlier.failed)

    def only(self, keys: Iterable[str]) -> "Traffic":
        return Traffic({k: self.timings[k] for k in keys if k in self.timings}, self.commands, self.failed)

    def busiest(self, most: int) -> "Traffic":
        keys = (key for key, (count, _) in self.timings.items() if count >= MIN_OPERATIONS_OF_A_KIND)
        return self.only(sorted(keys, key=lambda key: -self.timings[key][0])[:most])

    @property
    def operations(self) -> int:
        return sum(count for count, _ in self.timings.values())

    @property
    def failed_share(self) -> float:
        return self.failed / self.commands if self.commands > 0 else 0


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    before: float
    after: float
    # How many operations stand behind `after`.
    operations: int
    is_worse: bool = False
    # What got worse, as a sentence.
    detail: str = ""


def latencies(before: Traffic, intervals: Sequence[Traffic]) -> list[Figure]:
    """Returns the mean latency of each group of operations that has enough traffic on both sides."""
    figures = (_latency(name, kinds, before, intervals) for name, kinds in GROUPS.items())
    return [figure for figure in figures if figure]


def _latency(name: str, kinds: Sequence[str], before: Traffic, intervals: Sequence[Traffic]) -> Figure | None:
    keys = [key for key in before.timings if key.partition(" ")[0] in kinds]
    busy = [own for interval in intervals if (own := interval.only(keys)).operations]
    after = Traffic.total(busy)
    if min(after.operations, before.only(after.timings).operations) < MIN_OPERATIONS:
        return None
    slow = [_is_slower(before, interval) for interval in busy]
    # If the last interval is well, the cache was only cold.
    is_sustained = sum(slow) >= max(SUSTAINED_INTERVALS, 2 * len(slow) / 3) and slow[-1]
    is_worse = is_sustained and _is_slower(before, after)
    was, now = _means_ms(before, after)
    detail = _slowest(before, after) if is_worse else ""
    return Figure(name, "ms", round(was, 2), round(now, 2), after.operations, is_worse, detail)


def _means_ms(before: Traffic, after: Traffic) -> tuple[float, float]:
    """Returns what the later operations would have taken before, and what they took.

    Each is priced by its own collection and kind, so that another mix of traffic is no regression.
    """
    expected = sum(
        count * before.timings[key][1] / before.timings[key][0] for key, (count, _) in after.timings.items()
    )
    actual = sum(micros for _, micros in after.timings.values())
    return expected / after.operations / 1000, actual / after.operations / 1000


def _is_slower(before: Traffic, after: Traffic) -> bool:
    was, now = _means_ms(before, after)
    return now >= SLOWER_FACTOR * was + SLOWER_MARGIN_MS


def _slowest(before: Traffic, after: Traffic) -> str:
    means = {key: _means_ms(before, after.only([key])) for key in after.timings}
    key = max(means, key=lambda key: (means[key][1] - means[key][0]) * after.timings[key][0])
    (kind, _, namespace), (was, now) = key.partition(" "), means[key]
    return f"{KINDS[kind].capitalize()} on {namespace} take {now:,.1f} ms, and took {was:,.1f} ms before."


def errors(before: Traffic, intervals: Sequence[Traffic]) -> Figure | None:
    """Returns the percentage of commands that failed, or None if there is too little traffic."""
    if before.operations < MIN_OPERATIONS:
        return None
    limit = FAILING_FACTOR * before.failed_share + FAILING_MARGIN
    latest = intervals[-SUSTAINED_INTERVALS:]
    is_worse = (
        sum(interval.failed_share >= limit for interval in latest) == SUSTAINED_INTERVALS
        and Traffic.total(latest).failed >= MIN_FAILURES
    )
    after = Traffic.total(latest if is_worse else intervals)
    if not is_worse and after.operations < MIN_OPERATIONS:
        return None
    was, now = 100 * before.failed_share, 100 * after.failed_share
    detail = f"{now:.1f}% of commands fail, and {was:.1f}% did before." if is_worse else ""
    return Figure("Failed commands", "%", round(was, 2), round(now, 2), after.commands, is_worse, detail)
