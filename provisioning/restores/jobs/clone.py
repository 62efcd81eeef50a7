"""Copies a backup into a running deployment of another version, or into a sandbox."""

from provisioning.backups.jobs.recovery import Recovery
from provisioning.drivers import copy_namespace, dumps, expiry, job_context, sharding
from provisioning.drivers.job_context import JobContext
from provisioning.restores.jobs.types import CLONE, CloneArgs, CloneResult


def clone(context: JobContext[CloneArgs]) -> CloneResult:
    dumps.install(context.home, context.report)
    recovery, target = Recovery(context), context.args.target.as_system
    quota_bytes = context.args.quota_bytes
    with recovery.running(copies=1 + len(target.hosts)) as endpoint:
        if context.args.is_restore:
            recovery.check(endpoint)
        is_paused = context.args.pauses_expiry and expiry.exists(endpoint, recovery.namespace)
        # On the scratch server, so that a sandbox never has a TTL that is in force.
        suspends = is_paused and quota_bytes is not None
        suspended = expiry.suspend(endpoint, recovery.namespace) if suspends else []
        context.begin("copy", "Copy the data into the new database, and compare the two")
        source = dumps.NamespaceAddress((endpoint.address,), recovery.namespace, endpoint.login)
        checked = copy_namespace.copy(
            context.home,
            source,
            target,
            context.report,
            is_frozen=True,
            owner=context.args.target.as_customer,
            quota_bytes=quota_bytes,
            resume_expiry=not is_paused,
        )
    if keys := context.args.shard_keys:
        context.begin("shard", "Shard the collections as they were")
        with target.client() as client:
            for name, key in keys.items():
                sharding.shard_collection(client, target.namespace, name, key)
    return CloneResult(" ".join([checked, *recovery.notes]), is_paused, suspended)


if __name__ == "__main__":
    job_context.main(CLONE, clone)
