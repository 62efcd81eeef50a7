"""Reads a cluster through a router, as of one moment on every shard, into a scratch server's files."""

from typing import Any

from provisioning.backups.jobs import sandbox_backup
from provisioning.drivers import dumps, job_context, sharding
from provisioning.drivers.job_context import Shift


def back_up(shift: Shift) -> dict[str, Any]:
    source = dumps.Place.of_deployment(shift.orders["source"])
    with source.client() as client:
        keys = {"shard_keys": sharding.keys_in(client, source.namespace)}
    shift.orders["about"] |= keys
    return sandbox_backup.back_up(shift, at_one_moment=True) | keys


if __name__ == "__main__":
    job_context.main(back_up)
