"""Copies a backup into a running deployment of another version, or into a sandbox."""

from provisioning.backups.jobs.cluster_recovery import recovery_for
from provisioning.domain.sandboxes import more_than_one
from provisioning.drivers import contents, dumps, expiry, job_context, sharding
from provisioning.drivers.job_context import JobContext
from provisioning.follower import endings
from provisioning.follower.link import Route
from provisioning.restores.jobs.types import CLONE, CloneArgs, CloneResult


def clone(context: JobContext[CloneArgs]) -> CloneResult:
    recovery, target = recovery_for(context), context.args.target.as_system
    quota_bytes = context.args.quota_bytes
    with recovery.running(copies=1 + len(target.hosts)) as endpoint:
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
        source = dumps.NamespaceAddress((endpoint.address,), "", endpoint.login)
        databases = {name: target.namespace if name == recovery.namespace else name for name in names}
        route = Route(lambda: source, target, databases, is_frozen=True)
        copy = endings.copy(
            route, lambda status: context.report(status.doing, share=status.share), quota_bytes=quota_bytes
        )
        recovery.notes += filter(None, [contents.left_out(endpoint)])
    if keys := context.args.shard_keys:
        context.begin("shard", "Shard the collections as they were")
        with target.client() as client:
            for place, key in keys.items():
                db, _, name = place.rpartition(contents.JOIN)
                sharding.shard_collection(client, db or target.namespace, name, key)
    return CloneResult(" ".join([copy.checked, *recovery.notes]), is_paused, suspended)


if __name__ == "__main__":
    job_context.main(CLONE, clone)
