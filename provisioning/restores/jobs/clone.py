"""Copies a backup into a running deployment of another version, or into a sandbox."""

from dataclasses import asdict, replace
from typing import Any

from provisioning.backups.jobs.recovery import Recovery
from provisioning.drivers import copy_namespace, dumps, expiry, job_context, sharding
from provisioning.drivers.job_context import Shift


def clone(shift: Shift) -> dict[str, Any]:
    dumps.install(shift.home, shift.say)
    recovery, target = Recovery(shift), dumps.Place.of_deployment(shift.orders["target"])
    owner = replace(target, login=tuple(shift.orders["target"]["customer"].items()))
    quota_bytes = shift.orders.get("quota_bytes")
    with recovery.running(copies=1 + len(target.hosts)) as endpoint:
        if shift.orders.get("is_restore"):
            recovery.check(endpoint)
        is_paused = shift.orders["pauses_expiry"] and expiry.exists(endpoint, recovery.namespace)
        # On the scratch server, so that a sandbox never has a TTL that is in force.
        suspends = is_paused and quota_bytes is not None
        suspended = expiry.suspend(endpoint, recovery.namespace) if suspends else []
        shift.begin("copy", "Copy the data into the new database, and compare the two")
        source = dumps.Place((endpoint.address,), recovery.namespace, endpoint.login)
        checked = copy_namespace.copy(
            shift.home,
            source,
            target,
            shift.say,
            is_frozen=True,
            owner=owner,
            quota_bytes=quota_bytes,
            resume_expiry=not is_paused,
        )
    if keys := shift.orders.get("shard_keys"):
        shift.begin("shard", "Shard the collections as they were")
        with target.client() as client:
            for name, key in keys.items():
                sharding.shard_collection(client, target.namespace, name, key)
    return {
        "checked": " ".join([checked, *recovery.notes]),
        "has_ttls": is_paused,
        "suspended_ttls": [asdict(ttl) for ttl in suspended],
    }


if __name__ == "__main__":
    job_context.main(clone)
