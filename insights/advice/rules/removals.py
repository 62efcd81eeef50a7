"""Indexes to drop. Whatever justifies dropping one is itself kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from controlplane.times.durations import duration
from insights.advice.rules.figures import Slow
from insights.advice.rules.indexes import Collection, Index, reversed_keys
from insights.advice.rules.needs import Need, enables, needs_of, serves
from insights.advice.rules.shapes import Shape, sources_of

DAY = 86400


class Cause(StrEnum):
    DUPLICATE = "duplicate"
    PREFIX = "prefix"
    UNUSED = "unused"
    REPLACED = "replaced"
    HIDDEN = "hidden"


class RemovalAction(StrEnum):
    HIDE = "hide"
    WAIT = "wait"
    DROP = "drop"


@dataclass(frozen=True)
class Watch:
    now: datetime
    # How long an index must go without use to count as unused.
    seconds: float
    # False while a member's use could not be read.
    is_complete: bool = True


@dataclass(frozen=True)
class Removal:
    collection: str
    index: Index
    cause: Cause
    step: RemovalAction
    reason: str
    # The index that does its work.
    instead: str = ""
    # How long it was seen to go without use.
    watched_seconds: float | None = None
    # That is less than the watching period, so a job that runs seldom may still need it.
    is_early: bool = False


def removals(collections: Mapping[str, Collection], shapes: Sequence[Slow], watch: Watch) -> list[Removal]:
    needs = [(need, slow) for slow in shapes for need in needs_of(slow, collections)]
    return [
        removal
        for name, collection in collections.items()
        if not collection.is_time_series
        for removal in _Review(
            collection,
            [slow for slow in shapes if slow.shape.collection == name],
            [(need, slow) for need, slow in needs if need.collection == name],
            [slow for slow in shapes if _reads_indirectly(slow.shape, collection)],
            watch,
        ).removals()
    ]


def _reads_indirectly(shape: Shape, collection: Collection) -> bool:
    """Return whether the shape reads the collection in a way that hides which indexes it needs."""
    on_view = collection.views & {shape.collection, *sources_of(shape.pipeline)}
    return bool(on_view) or collection.name in sources_of(shape.pipeline, with_joins=False)


def covers(wider: Index, index: Index, collection: Collection) -> bool:
    """Return whether `wider` can do all the work of `index`."""
    if wider.collation != index.collation or wider.partial != index.partial:
        return False
    if wider.is_sparse and not index.is_sparse:
        return False
    if not (wider.is_ordered and index.is_ordered):
        return wider.keys == index.keys and _tuning(wider) == _tuning(index)
    # With an array in it, an index holds a document many times, and can no longer count or cover.
    if any(map(collection.array_of, wider.fields[len(index.keys) :])):
        return False
    return wider.keys[: len(index.keys)] in (index.keys, reversed_keys(index.keys))


def _tuning(index: Index) -> dict[str, object]:
    return {name: value for name, value in index.options.items() if name not in ("hidden", "background")}


def _is_served(need: Need, indexes: Sequence[Index]) -> bool:
    return any(serves(index, need) for index in indexes)


@dataclass
class _Review:
    collection: Collection
    shapes: Sequence[Slow]
    needs: Sequence[tuple[Need, Slow]]
    indirect: Sequence[Slow]
    watch: Watch

    def removals(self) -> list[Removal]:
        built = [index for index in self.collection.indexes if not index.is_building]
        visible = [index for index in built if not index.is_hidden]
        found = self._idle(visible)
        kept = self._without_redundant(visible, found)
        for index in built:
            if index.is_hidden and not self._is_protected(index) and not self._is_missed(index, visible):
                if redundant := self._redundant(index, kept):
                    found[index.name] = redundant
                elif not self._may_be_missed(index, visible):
                    found[index.name] = self._hidden(index)
        return [found[index.name] for index in built if index.name in found]

    def _is_protected(self, index: Index) -> bool:
        """Return whether the index must stay.

        Unique and TTL indexes work at zero uses. A hint fails without its index, and so does a search.
        """
        return (
            index.is_unique
            or index.is_ttl
            or any(slow.shape.hint in (index.name, index.pattern) for slow in self.shapes)
            or any(self._needs_to_search(slow, index) for slow in self.shapes)
        )

    def _needs_to_search(self, slow: Slow, index: Index) -> bool:
        others = (other for other in self.collection.indexes if other is not index and not other.is_hidden)
        return enables(index, slow.shape) and not any(
            other.pattern in slow.plan and enables(other, slow.shape) for other in others
        )

    def _may_be_missed(self, hidden: Index, visible: Sequence[Index]) -> bool:
        ran_since = any(slow.last_at > hidden.use.idle_since for slow in self.indirect)
        return ran_since or self._is_relied_on(hidden, visible) or self._would_help(hidden, visible)

    def _is_relied_on(self, index: Index, visible: Sequence[Index]) -> bool:
        """Return whether a shape that no index serves relies on this one.

        It last ran on it, or has scanned the collection since the index was hidden.
        """
        for slow in self.shapes:
            plans = slow.plans if index.is_hidden and slow.plan == "COLLSCAN" else [slow.plan]
            if any(index.pattern in plan for plan in plans):
                needs = [need for need, of in self.needs if of is slow]
                if not (needs and all(_is_served(need, visible) for need in needs)):
                    return True
        return False

    def _would_help(self, hidden: Index, visible: Sequence[Index]) -> bool:
        """Return whether a hidden index would partly serve a shape until the advised index is built."""
        return any(
            slow.figures.wasteful and hidden.fields[0] in need.fields and not _is_served(need, visible)
            for need, slow in self.needs
        )

    def _is_missed(self, hidden: Index, visible: Sequence[Index]) -> bool:
        return any(serves(hidden, need) and not _is_served(need, visible) for need, _ in self.needs)

    def _idle(self, visible: Sequence[Index]) -> dict[str, Removal]:
        candidates = [
            index
            for index in visible
            if self.watch.is_complete
            and not (self._is_protected(index) or self._is_relied_on(index, visible))
        ]
        idle = {index.name: removal for index in candidates if (removal := self._disuse(index, visible))}
        # One that was built for a shape is not unused because the shape has not run again.
        for need, _ in sorted(self.needs, key=lambda pair: -len(pair[0].fields)):
            serving = [index for index in visible if serves(index, need)]
            if serving and all(index.name in idle for index in serving):
                del idle[min(serving, key=lambda index: (len(index.keys), -index.use.count, index.name)).name]
        return idle

    def _disuse(self, index: Index, visible: Sequence[Index]) -> Removal | None:
        # A crash loses the uses that had not been counted yet, which the profiler may have seen.
        planned = [slow.last_at for slow in self.shapes if index.pattern in slow.plan]
        since = max([index.use.idle_since, *planned])
        watched = max(0.0, (self.watch.now - since).total_seconds())
        is_early, instead = watched < self.watch.seconds, self._successor(index, since, visible)
        ever_planned = any(index.pattern in plan for slow in self.shapes for plan in slow.plans)
        is_untouched = not (index.use.count or ever_planned or index.use.switched_at)
        is_passed_over = is_untouched and any(slow.plan and slow.last_at > since for slow in self.shapes)
        if is_early and not (instead or is_passed_over):
            return None
        reason = f"No member has used it in the last {duration(watched)}. {index.caution}".strip()
        if instead:
            reason = f"The queries that used it now use {instead}. {reason}"
        cause = Cause.REPLACED if instead else Cause.UNUSED
        return Removal(
            self.collection.name, index, cause, RemovalAction.HIDE, reason, instead, watched, is_early
        )

    def _successor(self, index: Index, since: datetime, visible: Sequence[Index]) -> str:
        """Return the index to which a shape has moved since this one was last used, or ""."""
        for need, slow in self.needs:
            if slow.last_at > since and any(index.pattern in plan for plan in slow.plans[:-1]):
                for other in visible:
                    if other.pattern in slow.plan and serves(other, need):
                        return other.name
        return ""

    def _without_redundant(self, visible: Sequence[Index], found: dict[str, Removal]) -> list[Index]:
        """Add duplicates and prefixes to `found`, and return the indexes that stay.

        Whatever could cover an index is judged before it, so no two can justify each other.
        """

        def precedence(index: Index) -> tuple[object, ...]:
            rank = (not self._is_protected(index), index.name in found, -index.use.count)
            return -len(index.keys), index.is_sparse, *rank, index.name

        kept: list[Index] = []
        doubtful: list[Index] = []
        for index in sorted(visible, key=precedence):
            # A prefix is a fact, and outweighs an early guess that the longer index is unused.
            others = kept if index.name in found else kept + doubtful
            if not self._is_protected(index) and (removal := self._redundant(index, others)):
                found[index.name] = removal
                if found.pop(removal.instead, None):
                    kept.append(doubtful.pop([other.name for other in doubtful].index(removal.instead)))
            elif index.name not in found:
                kept.append(index)
            elif found[index.name].is_early and found[index.name].cause == Cause.UNUSED:
                doubtful.append(index)
        # A successor may itself have turned out to be a prefix.
        for name, removal in list(found.items()):
            if removal.instead in found:
                del found[name]
        return kept

    def _redundant(self, index: Index, others: Sequence[Index]) -> Removal | None:
        wider = next((other for other in others if covers(other, index, self.collection)), None)
        if not wider:
            return None
        if len(wider.keys) == len(index.keys):
            cause, reason = Cause.DUPLICATE, f"{wider.name} has the same keys, and serves the same queries."
        else:
            cause, reason = Cause.PREFIX, f"{wider.name} begins with its keys, and serves the same queries."
        step = RemovalAction.DROP if index.is_hidden else RemovalAction.HIDE
        return Removal(self.collection.name, index, cause, step, reason, wider.name)

    def _hidden(self, index: Index) -> Removal:
        watched = max(0.0, (self.watch.now - index.use.idle_since).total_seconds())
        is_early = watched < self.watch.seconds
        reason = f"It has been hidden for {duration(watched)}, and no recorded query needs it."
        reason = f"{reason} {index.caution}".strip()
        step = RemovalAction.WAIT if is_early else RemovalAction.DROP
        return Removal(self.collection.name, index, Cause.HIDDEN, step, reason, "", watched, is_early)
