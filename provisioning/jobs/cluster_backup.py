"""Reads a cluster through a router, as of one moment on every shard, into a scratch server's files."""

from typing import Any

from provisioning.drivers import dumps, sharding
from provisioning.jobs import harness, sandbox_backup
from provisioning.jobs.harness import Shift


def back_up(shift: Shift) -> dict[str, Any]:
    source = dumps.Place.of_deployment(shift.orders["source"])
    with source.client() as client:
        keys = {"shard_keys": sharding.keys_in(client, source.namespace)}
    shift.orders["about"] |= keys
    return sandbox_backup.back_up(shift, at_one_moment=True) | keys


if __name__ == "__main__":
    harness.main(back_up)
