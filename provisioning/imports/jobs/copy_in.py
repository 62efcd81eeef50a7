"""Fills a new database from a live source outside Changeover."""

import time

from controlplane.files import free_mb
from controlplane.refusals import Refusal
from controlplane.text import one_line
from provisioning.drivers import copy_namespace, sources
from provisioning.drivers.dumps import NamespaceAddress
from provisioning.drivers.job_context import Disturbed, JobContext, main
from provisioning.imports.jobs.types import IMPORT, ImportArgs, ImportResult

# Longer than an election or a restart of the source takes.
PATIENCE_SECONDS = 45


class DiskFull(Exception):
    pass


def copy_in(context: JobContext[ImportArgs]) -> ImportResult:
    context.begin("copy", "Copy the data, and check it")
    # Text from the source ends up in rows and on pages, and PostgreSQL stores no NUL.
    try:
        return ImportResult(one_line(_copy(context, _source(context), context.args.as_system)))
    except Refusal as refusal:
        raise Refusal(refusal.code, one_line(str(refusal))) from None
    except Exception as error:
        raise Disturbed(one_line(str(error)).partition(", Timeout: ")[0] or type(error).__name__) from error


def _source(context: JobContext[ImportArgs]) -> NamespaceAddress:
    """Finds the source, checking its address again at every try, since names and primaries move."""
    args, deadline = context.args, time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return sources.reach(args.uri, args.allowed, by_operator=args.by_operator).place
        except sources.OutOfReach:
            if time.monotonic() > deadline:
                raise
        context.report("the source is out of reach")
        time.sleep(1)


def _copy(context: JobContext[ImportArgs], source: NamespaceAddress, target: NamespaceAddress) -> str:
    def say(doing: str) -> None:
        # The source may have misreported its size, and the disk also serves other databases.
        if free_mb(context.home.members) < context.args.min_free_mb:
            raise DiskFull
        context.report(one_line(doing))

    try:
        return copy_namespace.copy(
            context.home,
            source,
            target,
            say,
            is_frozen=False,
            owner=context.args.as_customer,
            quota_bytes=context.args.quota_bytes,
        )
    except DiskFull:
        with target.client() as client:
            client.drop_database(target.namespace)
        cause = "The host's disk was filling up, so the copy was stopped. Ask an operator to make room."
        raise Refusal("disk_full", cause) from None


if __name__ == "__main__":
    main(IMPORT, copy_in)
