"""The state of a switchover, and the stand-in: the scratch deployment whose data takes over."""

import secrets
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from provisioning.databases import scratch
from provisioning.databases import services as databases
from provisioning.domain.layout import MemberConfig
from provisioning.domain.names import set_name_for
from provisioning.domain.spec import Spec
from provisioning.engine.memory import State
from provisioning.engine.run import Run
from provisioning.models import Database, Deployment, Host, Member
from provisioning.runtime import members, placement
from provisioning.switchover.jobs.types import NewSet


class SwitchState(State):
    marked: int = 0
    new_set: NewSet | None = None
    # The old set as it was last seen. Its term is None if it had no primary.
    old_term: int | None = None
    old_primary: str = ""
    # What the database goes back to if the new members do not start.
    old_spec: Spec | None = None
    old_fcv: str = ""
    old_expiry_paused_at: datetime | None = None
    switched_at: datetime | None = None
    highest_term: int = 0
    is_open: bool = False
    has_users: bool = False
    # By member: the term and position of its old files' last write, or zeros, and their last change.
    progress: dict[str, list[int]] = {}
    failure: str = ""

    # The rest is for a stand-in that follows the database. This is the host that has the checkpoint.
    follows_on: str = ""
    # The step that its caller wants run as soon as the new set serves.
    once_open: str = ""
    # See `Live`. Then the term before the new set's first election, once the old set is sealed.
    ends_at: int = 0
    sealed_term: int = 0
    is_seal_broken: bool = False
    # The votes of each member that was on its new files when the switch was called off.
    swapped: dict[str, int] = {}
    may_have_served: bool = False
    old_capture: tuple[int | None, datetime | None] = (None, None)


def new_stand_in(
    database: Database, version: str, also_on: Host | None = None, options: dict[str, Any] | None = None
) -> Database:
    """Stores a scratch database with a member beside each of this one's, under the same number.

    `also_on` is a host that needs a member too, since only it can read the data. Needs a transaction.
    """
    live, rows = database.deployment, list(database.deployment.members.select_related("host"))
    same: dict[str, Any] = {name: getattr(live, name) for name in ("team", "topology", "tls", "oplog_mb")}
    deployment = Deployment(version=version, key=secrets.token_hex(48), **same, **asdict(live.size))
    deployment.options = options or {}
    deployment.replica_set = live.replica_set and set_name_for(deployment.pk)
    deployment.save()
    # A delay would only keep a member from having the same data as the others.
    places = [(row.number, row.host, replace(row.conf, delay=0)) for row in rows]
    if also_on and live.replica_set and all(also_on != host for _, host, conf in places if not conf.arbiter):
        places.append((rows[-1].number + 1, also_on, MemberConfig(votes=0, priority=0, hidden=True)))
    placement.lock()
    for number, host, conf in places:
        assert host
        placement.choose([host], deployment.memory_mb, [conf])
        deployment.members.create(
            number=number, host=host, config=conf.to_mongo(), **deployment.member_fields
        )
    name, shared = f"stand-in-{secrets.token_hex(4)}", {"team": database.team, "plan": database.plan}
    return databases.save_database(
        Database(name=name, namespace=database.namespace, deployment=deployment, is_scratch=True, **shared)
    )


def stand_in(run: Run) -> Deployment:
    return Deployment.objects.get(pk=scratch.copy_of(run).deployment_id)


def pairs_on(run: Run, host: Host) -> list[tuple[Member, Member]]:
    """Returns the database's members on a host, each with the stand-in's member beside it."""
    beside = {member.number: member for member in stand_in(run).members.all()}
    return [(member, beside[member.number]) for member in run.operation.deployment.members.filter(host=host)]


def verdict_folder(run: Run, host: Host) -> Path:
    """Returns where this host notes that the old set is sealed."""
    return members.mongod_of(min(pairs_on(run, host), key=lambda pair: pair[0].number)[1]).folder


def replaced_folder(run: Run, member: Member) -> str:
    """Names where a member's old files go: inside its own folder, so that they are removed with it."""
    return f"{member.pk}/replaced-{run.operation.pk.hex[:8]}"
