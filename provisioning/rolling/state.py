"""What a roll remembers between steps."""

import time
from functools import cached_property

from django.utils import timezone

from provisioning.domain import choices
from provisioning.domain.observation import Observation
from provisioning.domain.roll import Goal
from provisioning.domain.route import Hop
from provisioning.domain.spec import Spec
from provisioning.domain.text import sentence
from provisioning.engine.outcomes import Next, overdue, refused
from provisioning.engine.run import Run
from provisioning.models import Host, Member, OperationKind, OperationState
from provisioning.runtime import hosts, members

# They act within one of a cluster's parts, and observe only that, as they would a replica set.
MOVE_STEPS = (
    *("roll_reroute", "roll_stop", "roll_start", "roll_verify"),
    *("roll_prepare_hand_over", "roll_step_down", "roll_await_primary"),
)


class Roll:
    def __init__(self, run: Run) -> None:
        self.run, self.memory = run, run.memory
        self.operation, self.deployment = run.operation, run.operation.deployment

    @cached_property
    def members(self) -> list[Member]:
        return list(self.deployment.members.select_related("host"))

    def member(self, address: str) -> Member:
        return next(member for member in self.members if member.address == address)

    def observe(self, thorough: bool = False, whole: bool = False) -> Observation:
        at, is_moving = timezone.now(), self.operation.step in MOVE_STEPS and not whole
        # A change of shape is about one part from start to end.
        part = (self.memory["move"] if is_moving else self.operation.params).get("part", "")
        seen = members.observe(self.deployment, thorough, part)
        members.record(self.members, seen, at)
        return seen

    def go(self, step: str, address: str = "") -> Next:
        """On that member's host; otherwise at home."""
        if not address:
            return Next(step, self.home)
        host = self.member(address).host
        assert isinstance(host, Host)
        return Next(step, host.queue)

    @property
    def home(self) -> str:
        """The queue on which it decides. It is kept, since the canary runs on that host."""
        dead = {member.host.queue for member in self.members if member.host and member.host.written_off_at}
        if "home" not in self.memory or self.memory["home"] in dead:
            self.memory["home"] = hosts.first_queue(self.deployment)
        return self.memory["home"]

    @property
    def why_out_of_reach(self) -> str | None:
        away = (member.host for member in self.members if member.host and member.host.is_away)
        return next(map(hosts.silence_of, away), None)

    @property
    def hops(self) -> list[Hop]:
        """Those that are not finished."""
        return [Hop(**hop) for hop in self.memory["hops"]]

    @property
    def raises_fcv(self) -> bool:
        return any(hop.raise_fcv for hop in self.hops)

    def spec_of(self, hop: Hop) -> Spec:
        options = choices.after(self.deployment.options, self.operation.params)
        return Spec(hop.version, options, self.memory.get("generation", 0), hop.tls or self.deployment.tls)

    @property
    def is_going_back(self) -> bool:
        return "turned" in self.memory

    @property
    def is_interrupted(self) -> bool:
        """Whether the move in hand has to give way. A rollback is neither paused nor cancelled."""
        is_asked = self.operation.cancel_requested or self.operation.pause_requested
        return not self.is_going_back and bool(is_asked or self.crash)

    @property
    def crash(self) -> str | None:
        """Of a member that this hop has changed already. The others would meet the same."""
        wanted, present = self.goal.spec.stamp.digest, self.deployment.spec.stamp.digest
        crashed = (m for m in self.members if m.last_error and m.spec.stamp.digest == wanted != present)
        return next(map(_describe_crash, crashed), None)

    def turn_back_if_crashed(self) -> Next | None:
        crash = self.crash
        return self.turn_back(OperationState.ROLLED_BACK, crash) if crash else None

    @property
    def goal(self) -> Goal:
        descends = self.memory.get("descends", False)
        if self.is_going_back:
            # The deployment's spec changes only when a hop has finished.
            return Goal(self.deployment.spec, mending=True, descends=not descends)
        vacate, mending = self.memory.get("vacate", ""), self.memory.get("mending", False)
        crashed = frozenset(member.address for member in self.members if member.last_error)
        return Goal(self.spec_of(self.hops[0]), vacate, mending, descends, crashed)

    @property
    def standing(self) -> str:
        """Between hops. It names the FCV, which an earlier hop may have raised for good."""
        if self.operation.kind == OperationKind.CHANGE_TLS:
            return f"TLS is {self.deployment.tls} on every member."
        return f"Every member runs {self.deployment.version}, at compatibility version {self.deployment.fcv}."

    def turn_back(self, state: OperationState, reason: str) -> Next:
        """The same roll, towards the old spec. Trouble on the way back ends it."""
        self.run.end(sentence(reason), failed=state != OperationState.CANCELLED)
        if self.is_going_back:
            return self.give_up(reason)
        self.memory.update(turned={"state": state, "reason": sentence(reason)}, moves=0, ending=True)
        return self.go("roll_decide")

    def give_up(self, reason: str) -> Next:
        turned = self.memory.get("turned")
        cause = f"{turned['reason']} The rollback could not finish: {reason}" if turned else reason
        now = self.observe(whole=True).whereabouts
        return self.end(
            OperationState.FAILED,
            f"{sentence(cause)} Nothing more was touched. Now: {now}. Once the cause "
            f"is mended, a restart brings every member to {self.deployment.version}.",
        )

    def end(self, state: OperationState, reason: str = "") -> Next:
        self.memory.update(verdict={"state": state, "reason": reason}, ending=True, ended_at=time.time())
        return self.go("roll_end")

    def refuse(self, reason: str) -> Next:
        self.run.end(failed=True)
        self.memory["was_refused"] = True
        return self.end(OperationState.FAILED, refused(reason).reason)


def _describe_crash(member: Member) -> str:
    is_collation = "IncompatibleCollationVersion" in member.last_error
    why = ", which cannot open a collation that was created during the change" if is_collation else ""
    return f"{member} crashed on {member.wanted_version}{why}: {member.last_error}"


def turn_back(run: Run, reason: str) -> Next:
    return Roll(run).turn_back(OperationState.ROLLED_BACK, overdue(reason))
