"""The arguments and result of the jobs that read a source."""

from msgspec import Struct

from provisioning.domain.checks import Check
from provisioning.drivers import sources
from provisioning.drivers.dumps import NamespaceAddress
from provisioning.drivers.job_types import DatabaseAccess, JobType


class Origin(Struct):
    """How to reach a source: by a customer's connection string, or as one of our own databases."""

    uri: str = ""
    by_operator: bool = False
    allowed: list[str] = []
    own: DatabaseAccess | None = None

    def find(self) -> NamespaceAddress:
        """Checks a string's addresses again at every call, since names and primaries move."""
        if self.own:
            return self.own.as_system
        return sources.primary(self.uri, self.allowed, by_operator=self.by_operator)


class ImportArgs(Struct):
    origin: Origin
    target: DatabaseAccess
    # As in the follower's route. A copy-in has none, and takes the one that the string names.
    databases: dict[str, str]
    has_all: bool
    checkpoint: str
    quota_bytes: int | None
    min_free_mb: int
    accepts_changes: bool = False


class ImportResult(Struct):
    checked: str
    # The source's position at the cutover, and its databases then.
    position: int = 0
    databases: list[str] = []


class SurveyArgs(Struct):
    origin: Origin
    # Empty for all that the login can read.
    databases: list[str]
    version: str
    is_cluster: bool
    users: bool


class UsersArgs(Struct):
    origin: Origin
    databases: list[str]


class WritesArgs(Struct):
    origin: Origin
    databases: list[str]
    position: int


class Survey(Struct):
    checks: list[Check]
    # The largest first, but before it the one that the string names.
    databases: list[str]
    # About what one member of the copy needs on disk.
    megabytes: float


class SourceWrites(Struct):
    """What a look at a source has found, after the cutover."""

    position: int
    # The Unix time of each collection's last write.
    written: dict[str, int]


# A file in the job's folder, by which a cutover is asked for, and the one in which the job says why not.
CUT_OVER, DECLINED = "cut-over", "declined"

IMPORT = JobType("copy_in", f"{__package__}.copy_in", ImportArgs, ImportResult)
MIGRATION = JobType("migration", f"{__package__}.migration", ImportArgs, ImportResult)
