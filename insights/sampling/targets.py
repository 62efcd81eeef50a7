"""Which members to sample."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.db.models import Q

from insights.models import Login, Watch
from insights.sampling.samples import KnownDeployment, Target
from provisioning.domain import cluster
from provisioning.domain.layout import MemberConfig
from provisioning.drivers.connections import Access, Endpoint
from provisioning.models import Deployment, DeploymentState, Member
from provisioning.runtime.members import accesses


class _Row(NamedTuple):
    id: UUID
    deployment: UUID
    host: str | None
    address: str
    config: dict[str, Any]
    part: str


class Fleet:
    """The ready deployments that have a member on this host or, if asked for, are only watched."""

    def __init__(self, *, watched: bool) -> None:
        self._hosts = {settings.HOST_ID, None} if watched else {settings.HOST_ID}
        here = Q(host=settings.HOST_ID) | Q(host=None) if watched else Q(host=settings.HOST_ID)
        ready = Member.objects.filter(deployment__state=DeploymentState.READY).exclude(address="")
        near = ready.filter(deployment__in=Member.objects.filter(here).values("deployment"))
        self._members = [
            _Row(*row) for row in near.values_list("id", "deployment", "host", "address", "config", "part")
        ]

    def targets(self) -> list[Target]:
        chosen = [member for member in self._members if member.host in self._hosts]
        deployments = dict(self._deployments({member.deployment for member in chosen}))
        targets = []
        for member in chosen:
            if member.deployment in deployments:
                known, way_in = deployments[member.deployment]
                folder = settings.HOME.members / str(member.id) / "data" if member.host else None
                targets.append(Target(member.id, _endpoint(member, way_in), known, folder, member.part))
        return targets

    def _deployments(self, ids: set[UUID]) -> Iterator[tuple[UUID, tuple[KnownDeployment, Access | Login]]]:
        confs: dict[UUID, dict[str, MemberConfig]] = {pk: {} for pk in ids}
        for member in self._members:
            if member.deployment in confs:
                confs[member.deployment][member.address] = MemberConfig.from_mongo(member.config)
        rows = Deployment.objects.filter(pk__in=ids).values_list(
            "id", "managed", "replica_set", "version", "fcv", "term", "key", "tls", "watch__login"
        )
        access = accesses()
        for pk, managed, replica_set, version, fcv, term, key, tls, stored_login in rows:
            known = KnownDeployment(pk, managed, replica_set, version, fcv, term, confs[pk])
            yield pk, (known, access(key, tls) if managed else Watch.unpack(stored_login))


def _endpoint(member: _Row, way_in: Access | Login) -> Endpoint:
    if not isinstance(way_in, Access):
        return Endpoint(member.address, way_in)
    return (way_in.router if member.part == cluster.ROUTERS else way_in.member)(member.address)
