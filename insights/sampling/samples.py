"""What is sampled, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from uuid import UUID

from insights.readings import DatabaseSize, MemberReading
from provisioning.domain import cluster
from provisioning.domain.layout import MemberConfig
from provisioning.drivers.connections import Endpoint


@dataclass(frozen=True)
class KnownDeployment:
    """A deployment as SQL had it when the round began, so that only changes are written."""

    id: UUID
    managed: bool
    replica_set: str
    version: str
    fcv: str
    term: int
    confs: Mapping[str, MemberConfig]


@dataclass(frozen=True)
class Target:
    member_id: UUID
    endpoint: Endpoint
    deployment: KnownDeployment
    # None for a watched member, whose disk is on another machine.
    data_folder: Path | None = None
    part: str = ""

    @property
    def address(self) -> str:
        return self.endpoint.address

    @property
    def set_name(self) -> str:
        return cluster.set_name(self.deployment.id, self.part) if self.part else self.deployment.replica_set

    @property
    def is_router(self) -> bool:
        return self.part == cluster.ROUTERS

    @property
    def conf(self) -> MemberConfig:
        return self.deployment.confs[self.address]


@dataclass(frozen=True)
class Sample:
    target: Target
    reading: MemberReading
    # These three are the member's word on the whole deployment, and count only if it leads.
    fcv: str = ""
    term: int = 0
    confs: Mapping[str, MemberConfig] = field(default_factory=dict)
    # None if this sample cannot tell.
    is_too_stale: bool | None = None


@dataclass(frozen=True)
class Sizes:
    deployment_id: UUID
    measured_at: datetime
    databases: tuple[DatabaseSize, ...]


Result = Sample | Sizes
