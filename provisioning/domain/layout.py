"""The members that a replica set is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from controlplane.refusals import Refusal
from controlplane.times.durations import duration

# MongoDB allows 7 voters and 50 members; every member costs a host some hundreds of megabytes.
MAX_VOTERS = 7
MAX_MEMBERS = 12
MAX_PRIORITY = 1000
MAX_DELAY_SECONDS = 366 * 24 * 3600


@dataclass(frozen=True)
class MemberConfig:
    """One member's entry in the replica-set configuration."""

    priority: float = 1
    votes: int = 1
    hidden: bool = False
    arbiter: bool = False
    delay: int = 0

    @classmethod
    def from_mongo(cls, fields: Mapping[str, Any]) -> "MemberConfig":
        """Reads MongoDB's member fields. A missing field gets a default that the others allow."""
        delay = int(fields.get("secondaryDelaySecs", 0))
        hidden, arbiter = bool(fields.get("hidden")), bool(fields.get("arbiterOnly"))
        votes = int(fields.get("votes", 0 if delay else 1))
        priority = fields.get("priority", 0 if delay or hidden or arbiter or not votes else 1)
        return cls(priority, votes, hidden, arbiter, delay)

    def changed(self, fields: Mapping[str, Any]) -> "MemberConfig":
        """Returns a copy with these fields. Votes and priority become 0 where the new fields require it."""
        merged = self.to_mongo() | dict(fields)
        if merged["secondaryDelaySecs"] and "votes" not in fields:
            merged["votes"] = 0
        if "priority" not in fields and (merged["hidden"] or not merged["votes"]):
            merged["priority"] = 0
        return MemberConfig.from_mongo(merged)

    def to_mongo(self) -> dict[str, Any]:
        return {
            "priority": self.priority,
            "votes": self.votes,
            "hidden": self.hidden,
            "arbiterOnly": self.arbiter,
            "secondaryDelaySecs": self.delay,
        }

    @property
    def electable(self) -> bool:
        return self.priority > 0

    @property
    def serves_clients(self) -> bool:
        return not (self.hidden or self.arbiter or self.delay)

    @property
    def fault(self) -> str | None:
        if not 0 <= self.priority <= MAX_PRIORITY:
            return f"a priority is a number from 0 to {MAX_PRIORITY}"
        if self.arbiter and (self.delay or not self.votes):
            return "an arbiter holds no data and only votes, so it needs votes 1 and no delay"
        if self.delay and self.votes:
            return "a delayed member needs votes 0, or it can hold up majority writes"
        if self.electable and not (self.serves_clients and self.votes):
            return "an arbiter, or a hidden, delayed or non-voting member, needs priority 0"
        return None

    @property
    def description(self) -> str:
        if self.arbiter:
            return "arbiter"
        traits = {
            f"priority {self.priority:g}": True,
            "one vote" if self.votes else "no vote": True,
            "hidden": self.hidden,
            f"delayed by {duration(self.delay)}": self.delay,
        }
        return ", ".join(trait for trait, applies in traits.items() if applies)


def checked_layout(members: Sequence[Mapping[str, Any]]) -> list[MemberConfig]:
    confs = [MemberConfig.from_mongo(fields) for fields in members]
    if fault := layout_fault(confs):
        raise Refusal("invalid_layout", fault, field="members")
    return confs


def layout_fault(confs: Sequence[MemberConfig]) -> str | None:
    if not 1 <= len(confs) <= MAX_MEMBERS:
        return f"A replica set has 1 to {MAX_MEMBERS} members, not {len(confs)}."
    for number, conf in enumerate(confs, 1):
        if conf.fault:
            return f"Member {number}: {conf.fault}."
    if sum(conf.votes for conf in confs) > MAX_VOTERS:
        return f"At most {MAX_VOTERS} members can vote. Give the others votes 0."
    if not any(conf.electable for conf in confs):
        return "No member could become primary. Give at least one a priority above 0."
    if sum(conf.arbiter for conf in confs) > 1:
        return "MongoDB allows one arbiter in a replica set. Make the others data members."
    return None
