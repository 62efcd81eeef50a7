"""The backup and restore jobs, run in this process on real members, with no control plane around them."""

import os
import uuid
from contextlib import contextmanager
from secrets import token_hex

from controlplane import backup_key
from controlplane.home import Home
from provisioning.backups.jobs import backup
from provisioning.backups.jobs.recovery import Recovery
from provisioning.backups.jobs.types import BackupArgs, RecoveryArgs, StoredBackup
from provisioning.domain.layout import MemberConfig
from provisioning.domain.options import ENGINE_CONFIG
from provisioning.domain.spec import Spec
from provisioning.drivers import replication, trial
from provisioning.drivers.connections import command, new_client
from provisioning.drivers.job_context import JobContext
from provisioning.drivers.jobs import Job
from provisioning.drivers.mongod import Launch, Mongod, free_port
from provisioning.drivers.unix_users import UnixUser
from tests.support.plain_set import eventually
from tests.support.programs import link_programs

ME = UnixUser(os.geteuid(), os.getegid())
LAYOUTS = {"standalone": 0, "primary": 1, "secondary": 2}
# Small journal files, so that they change often.
OPTIONS = {ENGINE_CONFIG: "log=(file_max=4MB)"}
# Far less than the data, so that pages are written to the files all the time.
SMALL_CACHE = {"setParameter": 1, "wiredTigerEngineRuntimeConfig": "cache_size=24M"}


def use_own_home(settings, folder):
    settings.HOME = home = Home(folder)
    link_programs(folder, redis=False)
    home.backup_key.write_text(backup_key.generate())
    own = settings.STORAGES["backups"] | {"OPTIONS": {"location": home.backups}}
    settings.STORAGES = settings.STORAGES | {"backups": own}
    return home


class Context(JobContext):
    def __init__(self, home, args, on_stage):
        super().__init__(Job(home.jobs / "work"), args)
        self.home, self.on_stage = home, on_stage
        self.job.folder.mkdir(exist_ok=True)

    def server(self, name):
        return Mongod(self.home, name, ME)

    def begin(self, name, title):
        self.on_stage(name)


class Bench:
    """A standalone, a set of one, or a primary and the secondary that is backed up."""

    def __init__(self, home, version, layout, options=OPTIONS):
        self.home, self.version, self.key = home, version, token_hex(16)
        self.options = {name: value for name, value in options.items() if name != ENGINE_CONFIG}
        self.set_name = "bench" if LAYOUTS[layout] else ""
        spec = Spec(version, options)
        self.launches = {
            Mongod(home, str(n), ME): Launch(spec, free_port("127.0.0.1"), self.set_name, 0, self.key, 50)
            for n in range(max(1, LAYOUTS[layout]))
        }
        self.primary, self.source = (list(self.launches)[end] for end in (0, -1))
        self.repository = f"{uuid.uuid4()}/repositories/one"

    def __enter__(self):
        try:
            for server in self.launches:
                self._start(server)
            if self.set_name:
                confs = (MemberConfig(), MemberConfig(priority=0, votes=0))
                addresses = (launch.address for launch in self.launches.values())
                replication.initiate(
                    self.endpoint(self.primary), "bench", list(zip(addresses, confs, strict=False))
                )
            self._await_roles()
        except BaseException:
            self.__exit__()
            raise
        self.client = new_client(self.endpoint(self.primary))
        return self

    def __exit__(self, *_):
        for server in (*self.launches, Mongod(self.home, "work", ME)):
            trial.discard(server)
        if hasattr(self, "client"):
            self.client.close()

    def endpoint(self, server):
        return self.launches[server].endpoint

    def ask_source(self, body):
        return command(self.endpoint(self.source), body, 120)

    def _start(self, server):
        server.start(self.launches[server])
        eventually(lambda: command(self.endpoint(server), SMALL_CACHE))

    def _await_roles(self):
        for server in self.launches:
            role = "isWritablePrimary" if server == self.primary else "secondary"
            eventually(lambda server=server, role=role: command(self.endpoint(server), {"hello": 1})[role])

    def kill_source(self):
        trial.kill(self.source)

    def start_source(self):
        self._start(self.source)
        self._await_roles()

    def back_up(self, on_stage=lambda name: None):
        args = BackupArgs(
            key=self.key,
            ca_file="",
            member=self.source.name,
            address=self.endpoint(self.source).address,
            primary=self.endpoint(self.primary).address if self.set_name else "",
            source=None,
            namespace="db0",
            version=self.version,
            backup=str(uuid.uuid4()),
            repository=self.repository,
            checkpoint_seconds=5,
            spare_mb=0,
        )
        return backup.back_up(Context(self.home, args, on_stage))

    @contextmanager
    def restored(self, result):
        """A client of the restored backup, which has passed a restore's checks."""
        stored = StoredBackup(
            folder="",
            repository=self.repository,
            sha256=result.sha256,
            version=self.version,
            fcv=result.fcv,
            options=self.options,
            is_replicated=bool(self.set_name),
            collections=result.collections,
            file_bytes=result.file_bytes,
            position=result.position,
            namespace="db0",
            suspended_ttls=[],
        )
        recovery = Recovery(
            Context(
                self.home,
                RecoveryArgs(backup=stored, replay=None, memory_mb=0, spare_mb=0),
                lambda name: None,
            )
        )
        with recovery.running() as endpoint, new_client(endpoint) as client:
            recovery.check(endpoint)
            yield client
