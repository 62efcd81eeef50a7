"""Two replica sets, and the migration's job between them, as its own process."""

import os
import signal
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from controlplane.home import Home
from provisioning.drivers.connections import Access
from provisioning.drivers.dumps import NamespaceAddress
from provisioning.drivers.job_types import DatabaseAccess
from provisioning.drivers.jobs import Job
from provisioning.follower.link import Route
from provisioning.imports.jobs.types import CUT_OVER, DECLINED, MIGRATION, ImportArgs, Origin
from tests.support.plain_set import PASSWORD, PlainSet, eventually
from tests.support.programs import old_mongod, shared_mongod
from tests.support.waiting import until

OLD = "5.0.3"


@contextmanager
def replica_set(version, members=1):
    """It elects within a second or two, and its TTL monitor runs every second."""
    mongod = old_mongod() if version == OLD else shared_mongod(version)
    options = ("--setParameter", "ttlMonitorSleepSecs=1")
    with PlainSet(mongod, [{}] * members, auth=True, options=options) as servers:
        if members > 1:
            servers.reconfigure(lambda config: config["settings"].update(electionTimeoutMillis=1500))
        yield servers


def kill_primary(servers):
    primary = servers.primary()
    primary.restart()
    eventually(lambda: servers.client(primary).admin.command("ping"))


class Pair:
    """Two new databases of a source, a login that can only read them, and their target."""

    def __init__(self, source, target, reads_all=False):
        self.source, self.target, tag = source, target, uuid.uuid4().hex[:6]
        self.names = [f"shop_{tag}", f"crm_{tag}"]
        roles = ["readAnyDatabase"] if reads_all else [{"role": "read", "db": name} for name in self.names]
        reader = f"reader_{tag}"
        source.client().admin.command("createUser", reader, pwd=PASSWORD, roles=roles)
        hosts = ",".join(member.address for member in source.members)
        self.uri = f"mongodb://{reader}:{quote(PASSWORD, safe='')}@{hosts}/"
        self.origin = Origin(self.uri, allowed=["127.0.0.1/32"])
        self.source_uri, self.target_uri = (
            f"{uri}{'&' if '?' in uri else '?'}authSource=admin"
            for uri in (source.uri("root"), target.uri("root"))
        )

    @property
    def theirs(self):
        return self.source.client()[self.names[0]]

    @property
    def ours(self):
        return self.target.client()[self.names[0]]

    @property
    def access(self):
        hosts, name = [m.address for m in self.target.members], self.target.name if self.target.layout else ""
        return DatabaseAccess(self.target.key, "", hosts, [], name, self.names[0], {})

    def route(self, has_all=False):
        login = Access(self.target.key, "").member("").login
        target = NamespaceAddress(tuple(self.access.hosts), self.names[0], login, self.access.replica_set)
        return Route(
            self.origin.find, target, {name: name for name in self.names[: 1 if has_all else 2]}, has_all
        )

    def drop(self):
        for servers in (self.source, self.target):
            for name in self.names:
                eventually(lambda: servers.client().drop_database(name) or True)  # noqa: B023


class MigrationJob:
    def __init__(self, pair, folder):
        home = Home(Path(folder))
        home.create()
        self.job, self._environment = Job(home.jobs / "work"), {"CHANGEOVER_HOME": str(folder)}
        names = {name: name for name in pair.names}
        self.args = ImportArgs(pair.origin, pair.access, names, False, str(home.jobs / "kept"), None, 1)

    def __enter__(self):
        before = dict(os.environ)
        os.environ.update(self._environment)
        try:
            self.job.start(MIGRATION.module, self.args)
        finally:
            os.environ.clear()
            os.environ.update(before)
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        if process := self.job.process:
            process.send(signal.SIGKILL)
            process.ends_within(10)

    def restart(self):
        self.kill()
        assert not self.ending, self.ending
        self.job.discard()
        self.__enter__()

    @property
    def ending(self):
        return self.job.progress.get("ending")

    @property
    def figures(self):
        assert not self.ending, (self.ending, (self.job.folder / "output.log").read_text()[-3000:])
        return self.job.progress.get("figures", {})

    def await_ready(self, seconds=180):
        until(lambda: self.figures.get("phase") == "following", seconds, 0.02)

    def cut_over(self):
        (self.job.folder / CUT_OVER).touch()
        declined = self.job.folder / DECLINED
        until(lambda: self.ending or declined.exists(), 180, 0.005)
        assert not declined.exists(), declined.read_text()
        assert "result" in self.ending, (self.ending, (self.job.folder / "output.log").read_text()[-3000:])
        return self.ending["result"]["checked"]
