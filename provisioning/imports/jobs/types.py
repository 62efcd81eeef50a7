"""The arguments and result of the import job."""

from msgspec import Struct

from provisioning.drivers.job_types import DatabaseAccess, JobType


class ImportArgs(DatabaseAccess):
    """The target database, and the source's connection string."""

    uri: str
    quota_bytes: int | None
    by_operator: bool
    allowed: list[str]
    min_free_mb: int


class ImportResult(Struct):
    checked: str


IMPORT = JobType("copy_in", f"{__package__}.copy_in", ImportArgs, ImportResult)
