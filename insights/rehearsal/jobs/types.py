"""What a rehearsal's steps and its job exchange."""

from enum import StrEnum
from typing import Any

from insights.rehearsal.jobs.profiling import Borrowed
from insights.rehearsal.rules.report import Report
from provisioning.drivers.access_args import AccessArgs
from provisioning.drivers.job_types import JobType
from provisioning.drivers.jobs import Job


class ReadsArgs(AccessArgs):
    namespace: str
    seconds: int
    # By member's address.
    profilers: dict[str, Borrowed]
    notes: list[str]
    copy_address: str
    copy_login: dict[str, Any]


class Signal(StrEnum):
    """An empty file in the job's folder. The job spans several steps, and they keep pace through these."""

    # From the job.
    RECORDED = "recorded"
    REPLAYED = "replayed"
    # To the job.
    BACKUP_BEGINS = "backup-begins"
    CHANGED = "changed"

    def send(self, job: Job) -> None:
        (job.folder / self).touch()

    def was_sent(self, job: Job) -> bool:
        return (job.folder / self).exists()


READS = JobType("reads", f"{__package__}.reads", ReadsArgs, Report)
