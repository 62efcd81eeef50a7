"""The state of a roll, and the helpers that its steps share."""

import time
from datetime import datetime
from functools import cached_property
from typing import Any

from django.utils import timezone

from provisioning.domain import choices, lag
from provisioning.domain.lag import LagWatch
from provisioning.domain.observation import MemberView, Observation
from provisioning.domain.roll import Goal
from provisioning.domain.route import Hop
from provisioning.domain.spec import Spec
from provisioning.domain.text import sentence
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Done, Next, overdue, refused
from provisioning.engine.run import Run
from provisioning.models import Member, OperationKind, OperationState
from provisioning.rolling.rules.impact import Watch
from provisioning.runtime import hosts, members

TOO_LATE = "The maintenance window closed before the change could begin. No member was touched."


class RollState(State):
    # From the request.
    from_version: str = ""
    begin_by: datetime | None = None
    take_backup: bool = False
    accept_disconnects: bool = False
    is_emergency: bool = False
    options: dict[str, Any] | None = None
    choices: dict[str, Any] | None = None
    # Whether this is a stepdown or restart inside another workflow, and for which part of a cluster.
    is_called: bool = False
    part: str = ""

    # Whether a copy has caught up once. It then keeps asking for its cutover, also through a burst of writes.
    is_copied: bool = False

    # The hops that are not finished, and the rest of their `Goal`.
    hops: list[Hop] = []
    generation: int = 0
    vacate: str = ""
    repairing: bool = False
    descends: bool = False

    # The queue of the host that runs `decide` and the canary.
    home: str = ""
    # The restarts and stepdowns so far in the present hop, or in the rollback.
    moves: int = 0
    fcv_awaited_at: float | None = None
    raising_to: str = ""
    # By address: when the member listened again, and how long it has been drained.
    back_at: dict[str, float] = {}
    drained_seconds: dict[str, float] = {}
    # By successor: when the other candidates were frozen, ahead of a stepdown.
    frozen_for: dict[str, float] = {}
    # By address, for members that are or were behind.
    lag_watches: dict[str, LagWatch] = {}
    usual_lags: dict[str, float] = {}
    # Since when the next move has been held up by index builds.
    builds_awaited_at: float | None = None
    # An address for each time that a member had to recover on the old version first.
    recovered: list[str] = []
    # Why the roll is rolling back, and its final outcome.
    turned: Done | None = None
    verdict: Done | None = None

    # Loans: the temporary settings and the canary, which the roll has to release.
    balancer_rests: bool = False
    balancer_awaited_at: float | None = None
    quickened: bool = False
    canary_started_at: float | None = None
    canary_tls: bool = False

    # For the report of its impact.
    began_at: float | None = None
    ended_at: float = 0
    first_term: int | None = None
    watches: list[Watch] = []
    away_since: dict[str, float] = {}
    member_seconds: dict[str, float] = {}


class Move(State, kw_only=True):
    """The base state of one restart or stepdown, which observes only its own part of a cluster."""

    part: str = ""
    # It is made together with moves in other shards, which happens only going forward.
    has_company: bool = False
    draining_since: float | None = None
    # For the timeline.
    note: str = ""


class Roll:
    def __init__(self, run: Run) -> None:
        self.run, self.state = run, run.enclosing(RollState)
        self.operation, self.deployment = run.operation, run.operation.deployment
        # As of the last `observe`. A wait for such a member is making progress.
        self.is_catching_up = False

    @cached_property
    def members(self) -> list[Member]:
        return list(self.deployment.members.select_related("host"))

    def member(self, address: str) -> Member:
        return next(member for member in self.members if member.address == address)

    @property
    def _move(self) -> Move | None:
        return self.run.state if isinstance(self.run.state, Move) else None

    def observe(self, thorough: bool = False, whole: bool = False) -> Observation:
        part = self._move.part if self._move and not whole else self.state.part
        seen = members.observe_and_record(self.deployment, self.members, thorough, part)
        for member in seen.with_usual_lags(self.state.usual_lags).members:
            if member.is_behind:
                self._follow_lag(member)
        return seen.with_usual_lags(self.state.usual_lags)

    def _follow_lag(self, member: MemberView) -> None:
        trend = lag.follow(self.state.lag_watches.get(member.address), member.lag, time.time())
        self.state.lag_watches[member.address] = trend.watch
        self.is_catching_up |= trend.is_catching_up
        if trend.usual_lag:
            self.state.usual_lags[member.address] = trend.usual_lag

    @property
    def why_host_unreachable(self) -> str | None:
        away = (member.host for member in self.members if member.host and member.host.is_away)
        return next(map(hosts.why_unreachable, away), None)

    @property
    def hop(self) -> Hop:
        return self.state.hops[0]

    @property
    def raises_fcv(self) -> bool:
        return any(hop.raise_fcv for hop in self.state.hops)

    def spec_of(self, hop: Hop) -> Spec:
        options = choices.replaced(self.deployment.options, self.state.options, self.state.choices)
        return Spec(hop.version, options, self.state.generation, hop.tls or self.deployment.tls)

    @property
    def is_rolling_back(self) -> bool:
        return self.state.turned is not None

    @property
    def is_interrupted(self) -> bool:
        """Whether a pause, cancel or crash stops the current move. A rollback is never interrupted."""
        is_asked = self.operation.cancel_requested or self.operation.pause_requested
        return not self.is_rolling_back and bool(is_asked or self.crash)

    @property
    def crash(self) -> str | None:
        """Describes the crash of a member that this hop has changed, if any. The others would crash too."""
        wanted, present = self.goal.spec.stamp.digest, self.deployment.spec.stamp.digest
        crashed = (m for m in self.members if m.last_error and m.spec.stamp.digest == wanted != present)
        return next(map(_describe_crash, crashed), None)

    @property
    def goal(self) -> Goal:
        state = self.state
        if self.is_rolling_back:
            # The deployment's spec changes only when a hop has finished.
            return Goal(self.deployment.spec, repairing=True, descends=not state.descends)
        crashed = frozenset(member.address for member in self.members if member.last_error)
        return Goal(self.spec_of(self.hop), state.vacate, state.repairing, state.descends, crashed)

    @property
    def summary(self) -> str:
        """Describes what the members run between hops, with the FCV, which an earlier hop may have raised."""
        if self.operation.kind == OperationKind.CHANGE_TLS:
            return f"TLS is {self.deployment.tls} on every member."
        version, fcv = self.deployment.version, self.deployment.fcv
        return f"Every member runs {version}, at feature compatibility version {fcv}."

    def cancel_if_too_late(self) -> Done | None:
        is_late = self.state.begin_by and timezone.now() > self.state.begin_by
        return self.end(OperationState.CANCELLED, TOO_LATE) if is_late else None

    def put_off(self) -> Done:
        """Ends the present move before it has touched a member."""
        if self._move and self._move.draining_since and self.state.moves:
            # The drain has its own limit, and a long one sees many moments of lag.
            self.state.moves -= 1
        self.run.end(self.why_postponed)
        return Done()

    @property
    def why_postponed(self) -> str:
        if self.is_interrupted and not self.crash:
            return f"Postponed: someone asked to {'cancel' if self.operation.cancel_requested else 'pause'}."
        return "Postponed: a member's role, health or lag changed."

    def roll_back_if_crashed(self) -> Next | Done | None:
        crash = self.crash
        return self.roll_back(OperationState.ROLLED_BACK, crash) if crash else None

    def roll_back(self, state: OperationState, reason: str) -> Next | Done:
        """Starts rolling back to the old spec, and returns to `decide`. During a rollback, it gives up."""
        self.run.end(sentence(reason), failed=state != OperationState.CANCELLED)
        if self.is_rolling_back:
            # A move that was under way in another shard is no trouble on the way back.
            return Done() if self._move and self._move.has_company else self.give_up(reason)
        self.state.turned, self.state.moves = Done(state, sentence(reason)), 0
        self.run.memory.is_rolling_back = self.run.memory.is_ending = not self.state.is_called
        return Done() if self._move else Next(self.run.step)

    def give_up(self, reason: str) -> Done:
        turned = self.state.turned
        cause = f"{turned.reason} The rollback could not finish: {reason}" if turned else reason
        now = self.observe(whole=True).member_summary
        return self.end(
            OperationState.FAILED,
            f"{sentence(cause)} Nothing more was touched. Now: {now}. Once the cause "
            f"is fixed, a restart brings every member to {self.deployment.version}.",
        )

    def end(self, state: OperationState, reason: str = "", was_refused: bool = False) -> Done:
        self.state.verdict, self.state.ended_at = Done(state, reason, was_refused), time.time()
        self.run.memory.is_ending = not self.state.is_called
        return self.state.verdict

    def refuse(self, reason: str) -> Done:
        self.run.end(failed=True)
        return self.end(OperationState.FAILED, refused(reason).reason, was_refused=True)


def _describe_crash(member: Member) -> str:
    is_collation = "IncompatibleCollationVersion" in member.last_error
    why = ", which cannot open a collation that was created during the change" if is_collation else ""
    return f"{member} crashed on {member.wanted_version}{why}: {member.last_error}"


def home(run: Run) -> str:
    """Returns the queue on which the roll decides. It stays the same, since the canary runs there."""
    roll = Roll(run)
    dead = {member.host.queue for member in roll.members if member.host and member.host.written_off_at}
    if not roll.state.home or roll.state.home in dead:
        roll.state.home = hosts.first_queue(roll.deployment)
    return roll.state.home


def roll_back(run: Run, reason: str) -> Next | Done:
    return Roll(run).roll_back(OperationState.ROLLED_BACK, overdue(reason))
