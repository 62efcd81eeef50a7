"""Decides which plans a database can change to while its members run."""

from controlplane.refusals import Conflict
from provisioning.domain import cluster
from provisioning.domain.layout import MemberConfig
from provisioning.domain.limits import FILES_PER_MB
from provisioning.domain.text import counted
from provisioning.models import Database, Plan, Topology
from provisioning.runtime import placement

CLONE = "Clone it to a new database on that plan"


def obstacle(database: Database, plan: Plan) -> str | None:
    """Returns why the database cannot change to the plan and what to do instead, or None if it can."""
    deployment, present = database.deployment, database.plan
    if database.is_sandbox or not present:
        return f"{database} has no servers of its own to resize. {CLONE}."
    if deployment.is_sharded:
        return str(cluster.not_offered("resize"))
    if plan.topology == Topology.SHARDED:
        return f"{plan} is a sharded cluster, and {database} is not. {CLONE}."
    if plan == present:
        return None
    if deployment.is_shared:
        return "A shared deployment stays on its sandboxes' plan. Edit that plan, and then apply it here."
    if plan.is_shared:
        return f"{plan} shares a server, and {database} has its own. {CLONE}."
    if plan.topology != deployment.topology:
        if plan.topology == Topology.STANDALONE:
            return f"{plan} is one server, and {database} is a replica set. {CLONE}."
        return f"{plan} is a replica set, and {database} is one server. Convert it to a replica set first."
    wanted = _count_data_and_arbiters(list(map(MemberConfig.from_mongo, plan.members)))
    # A set whose members were changed keeps them when both plans have the same layout.
    if wanted != _count_data_and_arbiters(
        list(map(MemberConfig.from_mongo, present.members))
    ) and wanted != _count_data_and_arbiters([member.conf for member in deployment.members.all()]):
        layout = counted(wanted[0], "data member") + (" and an arbiter" if wanted[1] else "")
        return f"{plan} has {layout}. Add or remove members of {database} to match it first."
    return None


def _count_data_and_arbiters(confs: list[MemberConfig]) -> tuple[int, int]:
    arbiters = sum(conf.arbiter for conf in confs)
    return len(confs) - arbiters, arbiters


def require_possible(database: Database, plan: Plan) -> None:
    """Raises `Conflict` unless the database can change to the plan. Needs a transaction."""
    if cause := obstacle(database, plan):
        raise Conflict("plan_not_reachable", cause, field="plan")
    files = max(member.files for member in database.deployment.members.all())
    if plan.memory_mb < database.deployment.memory_mb and files >= (most := FILES_PER_MB * plan.memory_mb):
        cause = (
            f"{database} has {files:,} collections and indexes, and {plan} allows {most:,}. Drop some first."
        )
        raise Conflict("plan_not_reachable", cause, field="plan")
    placement.require_room_to_grow(database.deployment, plan.memory_mb)
