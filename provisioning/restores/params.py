"""The parameters of a restore, a clone and the resuming of TTL expiry."""

from datetime import datetime
from uuid import UUID

from provisioning.engine.workflows import Params
from provisioning.runtime.params import BackupSource


class RestoreParams(BackupSource):
    # The database that the backup is of.
    source: UUID | None = None
    at: datetime | None = None
    # The shared deployment whose lost sandboxes it takes over.
    recovers: UUID | None = None
    # How many shards the new cluster has beyond its plan's. They are charged like added ones.
    extra_shards: int = 0


class CollectionsParams(RestoreParams):
    collections: list[str] = []
    suffix: str = ""


class ResumeExpiryParams(Params):
    # None if only the TTLs of restored collections are suspended.
    paused_at: datetime | None
