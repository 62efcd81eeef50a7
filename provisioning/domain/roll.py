"""Decides the next move of a rolling restart or upgrade, from the observed members and the goal."""

from collections.abc import Mapping
from dataclasses import dataclass

from provisioning.domain import cluster
from provisioning.domain.observation import MemberView, Observation
from provisioning.domain.spec import Spec

# A member that starts keeps a core busy, and the host's other members have to go on serving.
MOST_RESTARTS_ON_A_HOST = 2


@dataclass(frozen=True)
class Goal:
    spec: Spec
    # A member that must not be primary afterwards.
    vacate: str = ""
    # Normally an unhealthy member blocks progress. In a rollback, it is the first to be restarted.
    repairing: bool = False
    # Towards an older version, a cluster's parts are taken in the opposite order.
    descends: bool = False
    # Members that have crashed lately.
    crashed: frozenset[str] = frozenset()

    def needs_restart(self, member: MemberView) -> bool:
        stamps = (member.assigned, member.stamp) if member.answers else (member.assigned,)
        return not all(map(self.spec.is_met_by, stamps))


@dataclass(frozen=True)
class Restart:
    address: str


@dataclass(frozen=True)
class Stepdown:
    primary: str
    successor: str


@dataclass(frozen=True)
class Blocked:
    reason: str


@dataclass(frozen=True)
class Finished:
    pass


Move = Restart | Stepdown | Blocked | Finished


def next_move(seen: Observation, goal: Goal) -> Move:
    if seen.parts:
        return _next_in_cluster(seen, goal)
    stale = [member for member in seen.members if goal.needs_restart(member)]
    if goal.repairing and (ailing := [member for member in stale if _can_restart_unhealthy(seen, member)]):
        return Restart(max(ailing, key=lambda member: member.stopped_by_us).address)
    if seen.is_routers:
        return _next_of_routers(seen, goal, stale)
    primary = seen.primary
    if primary and not stale and primary.address != goal.vacate and not seen.outranking:
        # A member that was verified and has crashed since may be failing on the new version.
        problem = next(filter(None, (member.why_not_serving for member in seen.members)), None)
        return Blocked(problem) if problem and not goal.repairing else Finished()
    if primary and primary not in stale:
        # It may crash on what the upgraded primary writes. It is down already, so a restart costs nothing.
        left_behind = (member for member in stale if member.address in goal.crashed and member.is_lost)
        if member := next(left_behind, None):
            return Restart(member.address)
    if seen.why_unsettled or not primary:
        return Blocked(seen.why_unsettled or "there is no primary")
    successor = _successor(seen, primary, stale)
    # One that outranks the primary would soon call an election itself, perhaps while another is stopped.
    if successor and successor.conf.priority > primary.conf.priority:
        return Stepdown(primary.address, successor.address)
    if followers := [member for member in stale if not member.leads]:
        return Restart(min(followers, key=_rank).address)
    if successor:
        return Stepdown(primary.address, successor.address)
    return Restart(primary.address) if stale else Blocked("no other member can become primary")


def _next_in_cluster(seen: Observation, goal: Goal) -> Move:
    parts = [seen.parts[name] for name in cluster.in_order(seen.parts, goal.descends)]
    if goal.repairing and all(
        m.assigned and m.assigned.digest == goal.spec.stamp.digest for m in seen.members
    ):
        # No version changes, so the order does not matter, and a part in trouble goes first.
        parts.sort(key=lambda part: not part.why_unsettled)
    for part in parts:
        move = next_move(part, goal)
        is_left_alone = (
            goal.repairing and isinstance(move, Blocked) and not any(map(goal.needs_restart, part.members))
        )
        if not (isinstance(move, Finished) or is_left_alone):
            if goal.repairing:
                return move
            # Outside a rollback, an unhealthy member in any part blocks progress, as it does in a set.
            return Blocked(seen.why_unsettled) if seen.why_unsettled else _in_step(seen, goal, part, move)
    return Finished()


def _in_step(seen: Observation, goal: Goal, part: Observation, move: Move) -> Move:
    """Lets another shard's stepdown go before this one's restart, so that both can then restart together."""
    if isinstance(move, Restart) and cluster.is_shard(part.part):
        return next((other for other in _shards_moves(seen, goal) if isinstance(other, Stepdown)), move)
    return move


def _shards_moves(seen: Observation, goal: Goal) -> list[Move]:
    names = cluster.in_order(filter(cluster.is_shard, seen.parts), goal.descends)
    return [next_move(seen.parts[name], goal) for name in names]


def restarts_beside(
    seen: Observation, goal: Goal, move: Restart, hosts: Mapping[str, object]
) -> list[Restart]:
    """Lists the restarts in other shards that can be made together with `move`. `hosts` is by address."""
    restarts = [other for other in _shards_moves(seen, goal) if isinstance(other, Restart)]
    if goal.repairing or move not in restarts:
        return []
    chosen = [move]
    for other in restarts:
        on_its_host = sum(hosts.get(restart.address) == hosts.get(other.address) for restart in chosen)
        if other != move and on_its_host < MOST_RESTARTS_ON_A_HOST:
            chosen.append(other)
    return chosen[1:]


def _next_of_routers(seen: Observation, goal: Goal, stale: list[MemberView]) -> Move:
    if seen.why_unsettled and (stale or not goal.repairing):
        return Blocked(seen.why_unsettled)
    return Restart(stale[0].address) if stale else Finished()


def _rank(member: MemberView) -> tuple[float, bool, bool]:
    """Sorts the next primary first, so that drivers have found it again by the time that it takes over.

    Ties keep the order of the configuration, which is also how a primary picks whom to hand over to.
    """
    return -member.conf.priority, member.conf.arbiter, bool(member.usual_lag)


def _successor(seen: Observation, primary: MemberView, stale: list[MemberView]) -> MemberView | None:
    ready = [member for member in seen.others(primary) if member.conf.electable and member not in stale]
    return min(ready, key=_rank, default=None)


def _can_restart_unhealthy(seen: Observation, member: MemberView) -> bool:
    if member.is_lost:
        return True
    if not member.answers or member.leads or not member.why_unsettled:
        return False
    # It still votes, so it is stopped only as a healthy one would be: while all the others serve.
    return not any(other.why_not_serving for other in seen.others(member))
