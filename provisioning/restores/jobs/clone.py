"""Copies a backup into a running deployment of another version, or into a sandbox."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from controlplane.refusals import Refusal
from provisioning.backups.jobs.cluster_recovery import recovery_for
from provisioning.domain.sandboxes import more_than_one
from provisioning.domain.text import by_database
from provisioning.drivers import contents, copy_namespace, dumps, expiry, job_context, sharding
from provisioning.drivers.job_context import JobContext
from provisioning.restores.jobs.types import CLONE, CloneArgs, CloneResult


@contextmanager
def _refusing_duplicates(context: JobContext[CloneArgs]) -> Iterator[None]:
    try:
        yield
    except dumps.ToolFailed as error:
        if not (context.args.parts and (found := re.search(r"E11000 .*collection: (\S+)", str(error)))):
            raise
        cause = (
            f"Two shards hold the same _id in {found[1]}, and a copy through one server can hold only one."
        )
        raise Refusal("not_copyable", f"{cause} Restore it to a cluster, on its own version.") from None


def clone(context: JobContext[CloneArgs]) -> CloneResult:
    dumps.install(context.home, context.report)
    recovery, target = recovery_for(context), context.args.target.as_system
    quota_bytes = context.args.quota_bytes
    with recovery.running(copies=1 + len(target.hosts)) as endpoint, _refusing_duplicates(context):
        if context.args.is_restore:
            recovery.check(endpoint)
        names = recovery.databases(endpoint)
        if quota_bytes is not None and names[1:]:
            raise more_than_one(names)
        is_paused = context.args.pauses_expiry and recovery.has_ttls(endpoint)
        # On the scratch server, so that a sandbox never has a TTL that is in force.
        suspends = is_paused and quota_bytes is not None
        suspended = expiry.suspend(endpoint, recovery.namespace) if suspends else []
        context.begin("copy", "Copy the data into the new database, and compare the two")
        summaries = {
            name: copy_namespace.copy(
                context.home,
                dumps.NamespaceAddress((endpoint.address,), name, endpoint.login),
                target if name == recovery.namespace else replace(target, namespace=name),
                context.report,
                is_frozen=True,
                owner=context.args.target.as_customer if name == recovery.namespace else None,
                quota_bytes=quota_bytes,
                resume_expiry=not is_paused,
            )
            for name in names
        }
        recovery.notes += filter(None, [contents.left_out(endpoint)])
    if keys := context.args.shard_keys:
        context.begin("shard", "Shard the collections as they were")
        with target.client() as client:
            for place, key in keys.items():
                db, _, name = place.rpartition(contents.JOIN)
                sharding.shard_collection(client, db or target.namespace, name, key)
    return CloneResult(" ".join([by_database(summaries), *recovery.notes]), is_paused, suspended)


if __name__ == "__main__":
    job_context.main(CLONE, clone)
