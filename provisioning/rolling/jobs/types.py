"""The canary job's arguments. It reports a `Watch`."""

from provisioning.drivers.access_args import AccessArgs

CANARY_MODULE = f"{__package__}.canary"


class CanaryArgs(AccessArgs):
    addresses: list[str]
    replica_set: str
    shards: list[str]
    # It cleans up and exits after this many seconds without a keepalive.
    patience: float
