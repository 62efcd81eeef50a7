"""Restores a backup on a scratch server, replays the oplog that follows it, and checks the result."""

from controlplane.refusals import Refusal
from provisioning.backups.jobs.recovery import Recovery, Unreplayable
from provisioning.backups.jobs.types import DRILL, DrillResult, RecoveryArgs
from provisioning.drivers import job_context
from provisioning.drivers.job_context import JobContext
from provisioning.drivers.scratch import FilesRefused


def drill(context: JobContext[RecoveryArgs]) -> DrillResult:
    recovery = Recovery(context)
    try:
        return DrillResult(_checked(recovery))
    except Unreplayable as fault:
        return DrillResult(unreplayable=fault.position, cause=str(fault))
    except (FilesRefused, Refusal) as fault:
        if not recovery.has_replayed:
            raise
        # The backup counts as damaged only if it also fails without the replay.
        _checked(Recovery(context, replays=False))
        cause = f"the data is damaged once the oplog is replayed: {fault}"
        assert recovery.backup.position
        return DrillResult(unreplayable=recovery.backup.position + 1, cause=cause)


def _checked(recovery: Recovery) -> str:
    with recovery.running() as endpoint:
        return recovery.check(endpoint)


if __name__ == "__main__":
    job_context.main(DRILL, drill)
