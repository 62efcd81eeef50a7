"""Records the application's reads, and replays them on the copy before and after its change.

It is one process, so that their values are only ever in its memory, and end with it.
"""

import time
import traceback

from controlplane.refusals import Refusal
from controlplane.times.durations import duration
from insights.rehearsal.jobs.recorder import Recorder
from insights.rehearsal.jobs.replayer import Replayer
from insights.rehearsal.jobs.types import READS, ReadsArgs, Signal
from insights.rehearsal.rules.report import Report, report
from insights.rehearsal.rules.sample import Sample
from provisioning.drivers import job_context
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.job_context import JobContext

# For a control plane that does not come back.
KEEP_SECONDS = 6 * 3600


def compare_reads(context: JobContext[ReadsArgs]) -> Report:
    args = context.args
    sample, seconds, notes = _record(context)
    Signal.RECORDED.send(context.job)
    reader = Endpoint(args.copy_address, tuple(args.copy_login.items()))
    replayer = Replayer(reader, args.namespace, context.report)
    replays = replayer.before(sample.reads)
    Signal.REPLAYED.send(context.job)
    _await_change(context)
    replayer.after(replays)
    return report(sample, replays, seconds, [*args.notes, *notes])


def _record(context: JobContext[ReadsArgs]) -> tuple[Sample, int, list[str]]:
    args, began, seconds = context.args, time.monotonic(), -1
    recorder = Recorder(args.access, args.namespace, args.profilers)

    def goes_on() -> bool:
        nonlocal seconds
        if seconds != (seconds := min(int(time.monotonic() - began), args.seconds)):
            context.report(
                f"{seconds:,} of {args.seconds:,} s are recorded", share=seconds / (args.seconds or 1)
            )
        return seconds < args.seconds and not Signal.BACKUP_BEGINS.was_sent(context.job)

    recorder.record(goes_on)
    notes = [f"{address} did not answer for a part of the recording." for address in sorted(recorder.missed)]
    if seconds < args.seconds:
        notes.append("The recording ended early, so that a backup would not copy what it recorded.")
    return recorder.sample, seconds, notes


def _await_change(context: JobContext[ReadsArgs]) -> None:
    deadline = time.monotonic() + KEEP_SECONDS
    while not Signal.CHANGED.was_sent(context.job):
        if time.monotonic() > deadline:
            cause = f"The copy was not changed within {duration(KEEP_SECONDS)}"
            raise Refusal("reads_expired", f"{cause}, so the recorded reads were discarded. Rehearse again.")
        time.sleep(0.2)


def _without_messages(context: JobContext[ReadsArgs]) -> Report:
    """Keeps an error's message, which can quote a value, out of the job's files and the operation."""
    try:
        return compare_reads(context)
    except Refusal:
        raise
    except Exception as error:
        traceback.print_tb(error.__traceback__)
        place = traceback.extract_tb(error.__traceback__)[-1].name
        cause = f"{type(error).__name__} in {place}"
        raise Refusal("reads_failed", f"The reads could not be compared ({cause}). Rehearse again.") from None


if __name__ == "__main__":
    job_context.main(READS, _without_messages)
