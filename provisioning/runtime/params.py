"""Parameters that features read of one another's operations."""

from uuid import UUID

from msgspec import field

from provisioning.engine.workflows import Params


class VersionChange(Params):
    """What a version change and its rehearsal have in common."""

    version: str
    from_version: str = field(name="from")


class PlanChange(Params):
    """What a change of plan and a conversion have in common."""

    plan: str


class Dependent(Params):
    """Any operation may wait for another, `after`."""

    after: UUID | None = None


class BackupSource(Params):
    """The backup that an operation reads: one that is stored, or the one that the operation `after` takes."""

    backup: UUID | None = None
    after: UUID | None = None
