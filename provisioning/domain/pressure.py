"""Chooses which of the customers' operations to kill when a member runs short of memory or disk."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

from provisioning.domain.limits import SANDBOX_CHURN_SECONDS, SMALLEST_FILES_BYTES, memory_limit_mb

# A share of the kernel's memory limit. The rest covers what a killed operation allocates before it stops.
DANGER_SHARE = 0.75
# The allocator keeps what an ended operation frees, so only further growth is further danger.
GROWTH_SHARE = 0.04
# Anything shorter is a plain read or write, which holds little.
LONG_SECONDS = 0.1


@dataclass(frozen=True)
class Work:
    """A customer's running operation, or a cursor that waits for its next batch."""

    namespace: str
    # The opid, or the cursor's id.
    id: int
    seconds: float = 0
    # Only a cursor has one.
    collection: str = ""
    thread: str = ""
    is_delete: bool = False
    is_index_build: bool = False
    # It sorts or groups, and so holds memory and temporary files until its last batch is read.
    is_blocking: bool = False


class Churn:
    """Tracks a sandbox's recent growth, which stays in the journal until a checkpoint, even if dropped."""

    def __init__(self, stored_bytes: int) -> None:
        self._stored_bytes = stored_bytes
        self._added: deque[tuple[float, int]] = deque()

    def is_too_fast(self, stored_bytes: int, quota_bytes: int, now: float) -> bool:
        """Records the size, and returns whether the sandbox grows too fast.

        Only growth counts, or a sandbox that only deletes and reads would stay blocked.
        """
        grown, self._stored_bytes = stored_bytes - self._stored_bytes, stored_bytes
        if grown <= 0:
            return False
        self._added.append((now, grown))
        while now - self._added[0][0] > SANDBOX_CHURN_SECONDS:
            self._added.popleft()
        allowed = max(quota_bytes, SMALLEST_FILES_BYTES)
        in_last_second = sum(size for at, size in self._added if now - at <= 1)
        return sum(size for _, size in self._added) > allowed or stored_bytes + in_last_second > 1.5 * allowed


class OplogUse:
    """Tracks a sandbox's recent share of the oplog, which writes that add no data take too."""

    def __init__(self) -> None:
        self._added: deque[tuple[float, int]] = deque()

    def is_too_fast(self, added_bytes: int, quota_bytes: int, now: float) -> bool:
        self._added.append((now, added_bytes))
        while now - self._added[0][0] > SANDBOX_CHURN_SECONDS:
            self._added.popleft()
        # Entries are larger than their documents, and filling the quota once has to pass.
        return sum(size for _, size in self._added) > 1.5 * max(quota_bytes, SMALLEST_FILES_BYTES)


def danger_mb(memory_mb: int) -> float:
    return DANGER_SHARE * memory_limit_mb(memory_mb)


def victims(work: Sequence[Work], only_blocking: bool = False) -> list[Work]:
    """Returns the older half of the likeliest culprits, in the database that has most of them.

    MongoDB does not say how much an operation holds. An index build's memory is bounded, so it is spared.
    """
    long = [each for each in work if each.seconds >= LONG_SECONDS and not each.is_index_build]
    blocking = [each for each in long if each.is_blocking]
    others = [] if only_blocking else [each for each in long if not each.collection]
    if not (suspects := sorted(blocking or others, key=lambda each: -each.seconds)):
        return []
    # A tie goes to the database with the oldest operation.
    [(busiest, count)] = Counter(each.namespace for each in suspects).most_common(1)
    return [each for each in suspects if each.namespace == busiest][: (count + 1) // 2]
