"""Opens a cluster's backup as a scratch cluster on this host, for work that needs all of its data at once.

Only a router knows which copy of a moved document counts.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from provisioning.backups.jobs.recovery import Recovery
from provisioning.backups.jobs.types import RecoveryArgs
from provisioning.domain import cluster
from provisioning.domain.layout import MemberConfig
from provisioning.domain.spec import Spec
from provisioning.domain.text import by_database
from provisioning.domain.versions import sort_key
from provisioning.drivers import contents, data_files, local_database, replication, scratch, sharding
from provisioning.drivers.connections import Endpoint, command
from provisioning.drivers.job_context import JobContext
from provisioning.drivers.mongod import Launch, free_port

ELECTION_SECONDS = 300
SETTLE_SECONDS = 600
POLL_SECONDS = 0.1


def recovery_for(context: JobContext[RecoveryArgs]) -> Recovery:
    """Returns the recovery that serves all of the backup's data, whatever its layout."""
    return ClusterRecovery(context) if context.args.parts else Recovery(context)


class ClusterRecovery(Recovery):
    shards: dict[str, Endpoint]

    @contextmanager
    def running(self, copies: int = 1) -> Iterator[Endpoint]:
        """Runs the scratch cluster, and yields its router."""
        context, args = self.context, self.context.args
        data_files.require_room(context.home.members, copies * self.backup.file_bytes, args.spare_mb)
        parts = {name: Recovery(context, part=name) for name in cluster.in_order(args.parts)}
        addresses: dict[str, str] = {}
        for name in (*parts, cluster.ROUTERS):
            addresses[name] = free_port("127.0.0.1", addresses.values())
        sets = {name: f"{name}/{addresses[name]}" for name in parts}
        for name, part in parts.items():
            with part.running() as endpoint:
                local_database.forget_users(endpoint)
                sharding.readdress(endpoint, sets)
                sharding.rest_balancer(endpoint)
                config = local_database.first_configuration(name, [(addresses[name], MemberConfig())], name)
                local_database.replace_set(endpoint, config)
        newest = max(parts.values(), key=lambda part: sort_key(part.version))
        self.version = newest.version
        context.begin("start", "Start a temporary cluster on the backup's files")
        # The smallest cache, since this host has no room reserved for so many servers.
        common = Launch(Spec(newest.version, newest.options), "", "", 0, self.key)
        with ExitStack() as servers:
            self.shards = {}
            for name, part in parts.items():
                launch = replace(common, address=addresses[name], replica_set=name, part=name)
                _elect(primary := servers.enter_context(scratch.disposable(part.server, launch)))
                if name == cluster.CONFIG:
                    sharding.admit_control_plane(primary, self.key)
                else:
                    self.shards[name] = primary
            launch = replace(
                common,
                address=addresses[cluster.ROUTERS],
                part=cluster.ROUTERS,
                config_servers=sets[cluster.CONFIG],
            )
            router = servers.enter_context(scratch.disposable(self.server, launch))
            for shard in self.shards.values():
                self._settle(shard)
            yield router

    def _settle(self, shard: Endpoint) -> None:
        deadline = time.monotonic() + SETTLE_SECONDS
        while work := sharding.unfinished_work(shard):
            self.context.report(f"{work} is being finished")
            if time.monotonic() > deadline:
                raise OSError(f"the temporary cluster did not finish {work}")
            time.sleep(POLL_SECONDS)
        while contents.is_building_an_index(shard):
            self.context.report("an index is being built")
            time.sleep(POLL_SECONDS)

    def check(self, endpoint: Endpoint) -> str:
        self.context.begin("check", "Check every document and index")
        return by_database({name: contents.validate(shard) for name, shard in self.shards.items()})


def _elect(member: Endpoint) -> None:
    deadline = time.monotonic() + ELECTION_SECONDS
    while not (hello := command(member, {"hello": 1}, ELECTION_SECONDS))["isWritablePrimary"]:
        if time.monotonic() > deadline:
            raise OSError("a server of the temporary cluster did not become primary")
        if hello.get("secondary"):
            replication.step_up(member)
        time.sleep(POLL_SECONDS)
