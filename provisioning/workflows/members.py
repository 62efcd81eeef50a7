"""From a member's row to its process, its connection and what it says."""

import signal
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import transaction

from provisioning.drivers import observer
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.mongod import Launch, Mongod
from provisioning.drivers.unix_users import UnixUser
from provisioning.engine.outcomes import Wait
from provisioning.models import Database, Deployment, Member, Topology
from provisioning.rules.observation import Observation
from provisioning.rules.spec import Spec


def endpoint(deployment: Deployment, address: str) -> Endpoint:
    return Endpoint.of_member(address, deployment.key)


def member_user() -> UnixUser:
    return UnixUser.for_members(settings.HOST_ID)


def mongod_of(member: Member) -> Mongod:
    return Mongod(settings.HOME, str(member.pk), member_user(), is_member=True)


def launch(deployment: Deployment, address: str, spec: Spec) -> Launch:
    return Launch(
        spec,
        address,
        deployment.replica_set,
        key=deployment.key,
        oplog_mb=deployment.oplog_mb,
        is_shared=deployment.is_shared,
        **asdict(deployment.size),
    )


def start(member: Member) -> bool:
    """Starts it as its row says now, unless it runs or should not. Call it under the member's lock."""
    row = Member.objects.select_related("deployment").filter(pk=member.pk, should_run=True).first()
    mongod = mongod_of(member)
    if not row or mongod.process:
        return False
    gaps = mongod.start(launch(row.deployment, row.address, row.spec))
    if gaps != row.why_not_isolated:
        Member.objects.filter(pk=row.pk).update(why_not_isolated=gaps)
    return True


def observe(deployment: Deployment, thorough: bool = False) -> Observation:
    subjects = [
        observer.Subject(
            endpoint(deployment, member.address),
            member.seat,
            member.spec.stamp,
            bool(member.planned_restart_at),
        )
        for member in Member.objects.filter(deployment=deployment)
    ]
    return observer.observe(subjects, deployment.topology == Topology.REPLICA_SET, thorough)


def record(members: Sequence[Member], seen: Observation, at: datetime) -> None:
    """Keeps the pages live between two samples."""
    views = [(member, seen[member.address]) for member in members]
    news = [(m, view) for m, view in views if m.role != view.role or view.version not in ("", m.version)]
    if news:
        with transaction.atomic():
            for member, view in news:
                member.record_sighting(view.role, view.version, at)


def place_of(database: Database) -> dict[str, Any]:
    """For a job that fills it."""
    deployment, user = database.deployment, database.users.all()[0]
    return {
        "hosts": [member.address for member in deployment.members.all() if member.seat.serves_clients],
        "replica_set": deployment.replica_set,
        "key": deployment.key,
        "namespace": database.namespace,
        "customer": {"username": user.username, "password": user.password, "authSource": database.namespace},
    }


def kill(member: Member) -> Wait | None:
    """Call it under the member's lock."""
    if process := mongod_of(member).process:
        process.send(signal.SIGKILL)
        if not process.ends_within(5):
            return Wait(f"{member} has not stopped")
    return None
