"""Whether a database is well: a label for its badge, and a sentence for its Overview. It asks no server."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from provisioning.domain.cluster import CONFIG, ROUTERS
from provisioning.domain.observation import MemberRole
from provisioning.domain.text import counted, listed
from provisioning.models import Database, DeploymentState, Member, Operation, OperationKind
from provisioning.web.frame import unfinished

SERVING = (MemberRole.PRIMARY, MemberRole.STANDALONE, MemberRole.ROUTER)
OUT_OF_SERVICE = {
    DeploymentState.CREATING: ("busy", "It is being created, and takes no connections yet."),
    DeploymentState.PAUSING: ("busy", "It is being paused, and its members are stopping."),
    DeploymentState.PAUSED: ("neutral", "It is paused, so its members are stopped."),
    DeploymentState.RESUMING: ("busy", "It is resuming, and its members are starting."),
    DeploymentState.FAILED: ("bad", "It could not be created, and takes no connections."),
    DeploymentState.DELETING: ("busy", "It is being deleted."),
    DeploymentState.DELETED: ("neutral", "It has been deleted."),
}


@dataclass(frozen=True)
class Health:
    # The CSS class: good, busy, neutral, warning or bad.
    tone: str
    label: str
    sentence: str


def health_of(database: Database) -> Health:
    """Judges a database by its state, its members as last observed, and its limits."""
    if database.state != DeploymentState.READY:
        tone, sentence = OUT_OF_SERVICE[database.state]
        return Health(tone, database.state.label, sentence)
    members = list(database.deployment.members.all())
    is_alone = len(members) == 1
    if is_alone and members[0].planned_restart_at and (database.is_sandbox or members[0].role not in SERVING):
        return Health("busy", "Restarting", "Its server is restarting, and drivers reconnect by themselves.")
    return _outage(members) or _degraded(members) or _restricted(database) or _ready(database, members)


def with_monitoring(database: Database, alerts: int, is_critical: bool, has_no_data: bool) -> Health:
    """Like `health_of`, but never green beside an open alert, and never sure of itself on old data."""
    health = health_of(database)
    if has_no_data and database.state == DeploymentState.READY:
        # A member that monitoring cannot read is stored as down, and may be perfectly well.
        sentence = "There is no current monitoring data, so this page may be out of date."
        return replace(health, tone="bad" if is_critical else "warning", sentence=sentence)
    if health.label != "Ready":
        return health
    if alerts:
        sentence = f"{health.sentence.removesuffix('.')}, but it has {counted(alerts, 'open alert')}."
        return replace(health, tone="bad" if is_critical else "warning", sentence=sentence)
    return replace(health, sentence=f"Healthy. {health.sentence}") if health.tone == "good" else health


def migration_of(database: Database) -> Operation | None:
    """Returns the live migration that is filling the database, unless it has ended."""
    return next((each for each in unfinished(database) if each.kind == OperationKind.MIGRATE), None)


def _outage(members: Sequence[Member]) -> Health | None:
    roles = {member.role for member in members}
    if roles <= {MemberRole.DOWN}:
        subject = "Its server is" if len(members) == 1 else "All its members are"
        return Health("bad", "Down", f"{subject} down, so reads and writes fail.")
    if roles == {MemberRole.STARTING}:
        return Health("busy", "Starting", "It is starting, and takes no reads or writes yet.")
    # A shard that is still being added holds nothing.
    needed = {member.part for member in members if not member.part or member.version}
    lacking = needed - {member.part for member in members if member.role in SERVING}
    if ROUTERS in lacking:
        return Health("bad", "No router", "No router (mongos) is up, so applications cannot connect.")
    if lacking == {""}:
        return Health("bad", "No primary", "It has no primary, so writes fail.")
    if lacking:
        parts = listed(["the config servers" if part == CONFIG else part for part in sorted(lacking)])
        return Health("bad", "No primary", f"There is no primary in {parts}, so some operations fail.")
    return None


def _degraded(members: Sequence[Member]) -> Health | None:
    if down := [member for member in members if member.role == MemberRole.DOWN]:
        share = f"{len(down)} of {len(members)} members"
        is_planned = all(member.planned_restart_at for member in down)
        doing = f"{'is' if len(down) == 1 else 'are'} {'restarting as planned' if is_planned else 'down'}"
        return Health(
            "busy" if is_planned else "warning", f"{share} down", f"It has a primary, but {share} {doing}."
        )
    if any(member.is_too_stale for member in members):
        sentence = "It has a primary, but a member fell off the oplog and needs a resync."
        return Health("warning", "A member needs a resync", sentence)
    return None


def _restricted(database: Database) -> Health | None:
    if database.over_quota_since:
        return Health("bad", "Over quota", "It is over its storage quota, so inserts and updates fail.")
    if database.is_migrating and migration_of(database):
        return Health("busy", "Migrating", "A live migration is copying data into it.")
    if database.is_migrating:
        return Health("bad", "Read-only", "Its migration ended before the cutover, so it takes no writes.")
    if database.restriction:
        return Health("bad", "At a limit", "It has reached a limit, so some writes fail.")
    return None


def _ready(database: Database, members: Sequence[Member]) -> Health:
    if database.is_sandbox:
        return Health("good", "Ready", "Its shared server is up.")
    if joining := sum(member.role in (MemberRole.STARTING, MemberRole.RECOVERING) for member in members):
        verb = "is" if joining == 1 else "are"
        sentence = (
            f"It has a primary, and {joining} of {len(members)} members {verb} starting or catching up."
        )
        return Health("busy", "Ready", sentence)
    if len(members) == 1:
        return Health("good", "Ready", "Its server is up.")
    primaries = "every shard has a primary" if database.deployment.is_sharded else "one is primary"
    return Health("good", "Ready", f"All {len(members)} members are up, and {primaries}.")
