"""Forecasts a version change's steps by simulating the roll on a healthy set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from provisioning.domain.observation import MemberRole, MemberView, Observation
from provisioning.domain.roll import Goal, Restart, Stepdown, next_move, restarts_beside
from provisioning.domain.route import Hop
from provisioning.domain.spec import Spec, Stamp

# Typical on small data; a deployment's own last restart times replace RESTART_SECONDS.
RESTART_SECONDS = 2.5
CHECK_SECONDS = 2.0
INSTALL_SECONDS = 25.0
BACKUP_SECONDS = 5.0
COMMAND_SECONDS = 0.5


@dataclass(frozen=True)
class PlannedStep:
    name: str
    title: str
    # The version of the hop that it belongs to.
    version: str
    seconds: float
    member: str = ""
    undoable: bool = True


@dataclass(frozen=True)
class Timings:
    restart: float
    discovery: float


def restart_title(member: MemberView, version: str) -> str:
    role = f"{member.role} " if member.role in ("secondary", "arbiter", "primary", "router") else ""
    return f"Restart {role}{member.address} on {version}"


def stepdown_title(move: Stepdown) -> str:
    return f"Step down {move.primary} in favour of {move.successor}"


def raise_fcv_title(fcv: str) -> str:
    return f"Raise the feature compatibility version (FCV) to {fcv}"


def create_title(version: str) -> str:
    return f"Start an empty copy on {version} while the database keeps serving"


COPY_TITLE = "Copy the data, and compare the copy with the database"
# With its index builds and the comparison.
COPY_BYTES_PER_SECOND = 15 * 2**20
STOP_BALANCER, RESTORE_BALANCER = "Stop the balancer", "Restore the balancer's earlier state"


def by_copy(
    version: str, missing: Sequence[str], data_bytes: int, backup_seconds: float
) -> list[PlannedStep]:
    steps = [
        *(("install", f"Install MongoDB {each}", INSTALL_SECONDS) for each in missing),
        ("check", "Run the pre-flight checks", CHECK_SECONDS),
        ("create", create_title(version), 10),
        ("copy", COPY_TITLE, 2 + round(data_bytes / COPY_BYTES_PER_SECOND)),
        ("stop", "Give the copy the database's users and a fresh oplog", 15),
        ("switch", "Switch over, under the same connection string", 5),
        ("backup", "Keep the old files as a backup", backup_seconds + 5),
    ]
    return [PlannedStep(name, title, version, seconds) for name, title, seconds in steps]


def forecast(
    seen: Observation,
    hops: Sequence[Hop],
    missing: Sequence[str],
    pace: Timings,
    backup_seconds: float | None = None,
    descends: bool = False,
) -> list[PlannedStep]:
    first = hops[0].version
    steps = [PlannedStep("install", f"Install MongoDB {v}", first, INSTALL_SECONDS) for v in missing]
    steps.append(PlannedStep("check", "Run the pre-flight checks", first, CHECK_SECONDS))
    if backup_seconds and any(hop.raise_fcv for hop in hops):
        steps.append(PlannedStep("backup", "Take a backup", first, backup_seconds))
    state = _healthy(seen)
    if seen.parts:
        steps.append(PlannedStep("balancer", STOP_BALANCER, first, COMMAND_SECONDS))
    for hop in hops:
        if hop.raise_fcv:
            seconds = COMMAND_SECONDS + max(member.conf.delay for member in seen.members)
            title = raise_fcv_title(hop.raise_fcv)
            steps.append(PlannedStep("raise_fcv", title, hop.version, seconds, undoable=False))
        spec = Spec(hop.version, tls=hop.tls) if hop.tls else Spec(hop.version)
        moves, state = _simulate(state, Goal(spec, descends=descends), pace)
        steps += moves
    if seen.parts:
        steps.append(PlannedStep("balancer", RESTORE_BALANCER, hops[-1].version, COMMAND_SECONDS))
    return steps


def _simulate(seen: Observation, goal: Goal, pace: Timings) -> tuple[list[PlannedStep], Observation]:
    version, steps = goal.spec.version, list[PlannedStep]()
    hosts = {member.address: member.address.rpartition(":")[0] for member in seen.members}
    clock, back_at = 0.0, dict[str, float]()
    while isinstance(move := next_move(seen, goal), Restart | Stepdown):
        if isinstance(move, Stepdown):
            seconds = max(0.0, back_at[move.successor] + pace.discovery - clock) + COMMAND_SECONDS
            steps.append(PlannedStep("step_down", stepdown_title(move), version, seconds, move.primary))
            seen = after_move(seen, move, goal.spec)
        else:
            is_router = [seen[a].role == MemberRole.ROUTER for a in (move.address, *back_at)]
            seconds = pace.restart + (pace.discovery if is_router[0] and any(is_router[1:]) else 0)
            for restart in (move, *restarts_beside(seen, goal, move, hosts)):
                title, own = restart_title(seen[restart.address], version), seconds if restart == move else 0
                steps.append(PlannedStep("restart", title, version, own, restart.address))
                back_at[restart.address] = clock + seconds
                seen = after_move(seen, restart, goal.spec)
        clock += seconds
    return steps, seen


def after_move(seen: Observation, move: Restart | Stepdown, spec: Spec) -> Observation:
    """Returns the set as it would be after a successful move."""
    if seen.parts:
        address = move.primary if isinstance(move, Stepdown) else move.address
        name = next(name for name, part in seen.parts.items() if address in (m.address for m in part.members))
        return Observation.of_cluster({**seen.parts, name: after_move(seen.parts[name], move, spec)})
    if isinstance(move, Stepdown):
        return _with_primary(seen, move.successor)
    fresh = replace(seen[move.address], version=spec.version, stamp=spec.stamp, assigned=spec.stamp)
    return replace(seen, members=tuple(fresh if m.address == move.address else m for m in seen.members))


def _healthy(seen: Observation) -> Observation:
    if seen.parts:
        return Observation.of_cluster({name: _healthy(part) for name, part in seen.parts.items()})
    old = Stamp("", 0)
    members = [MemberView(m.address, m.role, m.conf, stamp=old, assigned=old) for m in seen.members]
    if seen.is_routers:
        return Observation(tuple(replace(m, role=MemberRole.ROUTER) for m in members), part=seen.part)
    leader = seen.primary or max(seen.members, key=lambda member: member.conf.priority)
    return _with_primary(Observation(tuple(members), part=seen.part), leader.address)


def _with_primary(seen: Observation, leader: str) -> Observation:
    def configured(member: MemberView) -> MemberView:
        if member.address == leader:
            role = MemberRole.STANDALONE if member.role == MemberRole.STANDALONE else MemberRole.PRIMARY
        else:
            role = MemberRole.ARBITER if member.conf.arbiter else MemberRole.SECONDARY
        return replace(member, role=role, writable=member.address == leader, role_seen_by_set=None)

    return replace(seen, members=tuple(map(configured, seen.members)))
