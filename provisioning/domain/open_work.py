"""The application's work on a member that a stop or a stepdown would cut short."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from controlplane.times.durations import duration
from provisioning.domain.text import counted, listed

# A busy application always has something younger than this open, and no roll could wait for that to end.
BRIEF_SECONDS = 0.25


class WorkKind(StrEnum):
    TRANSACTION = "transaction"
    CURSOR = "cursor"
    MULTI_WRITE = "multi-document write"
    INDEX_BUILD = "index build"
    # Anything else that is slow. Drivers retry a read or a single write.
    OPERATION = "operation"


@dataclass(frozen=True)
class Work:
    kind: WorkKind
    seconds: float
    # Each is empty where the server does not say.
    namespace: str = ""
    user: str = ""
    application: str = ""
    ip: str = ""

    def must_finish(self, grace: float) -> bool:
        """Whether only a person, or an emergency, may cut it short. Index builds have their own wait."""
        if self.kind == WorkKind.INDEX_BUILD:
            return False
        return self.seconds >= (
            max(grace, BRIEF_SECONDS) if self.kind == WorkKind.OPERATION else BRIEF_SECONDS
        )


def count(work: Sequence[Work]) -> str:
    """Words such as "2 cursors and 1 transaction"."""
    kinds = Counter(item.kind for item in work)
    return listed([counted(number, kind) for kind, number in sorted(kinds.items())])


def whose(work: Sequence[Work]) -> str:
    """Describes the oldest, so that its owner can find it."""
    oldest = max(work, key=lambda item: item.seconds)
    facts = {
        "user": oldest.user,
        "application": oldest.application,
        "from": oldest.ip,
        "on": oldest.namespace,
    }
    known = [f"{name} {value}" for name, value in facts.items() if value]
    lead = f"the oldest {oldest.kind}: " if len(work) > 1 else ""
    return lead + ", ".join([*known, f"for {duration(oldest.seconds)}"])
