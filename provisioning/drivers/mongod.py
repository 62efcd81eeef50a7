"""One member's process and files on this host."""

import json
import os
import re
import resource
import secrets
import shutil
import socket
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock
from pymongo.uri_parser_shared import parse_host

from controlplane.files import write_atomically
from controlplane.home import Home
from controlplane.processes import Process, record_process, start_detached
from provisioning.domain import choices, cluster, options, server_parameters, tls
from provisioning.domain.sizes import ORDINARY_CPU_WEIGHT, Size
from provisioning.domain.spec import Spec, Stamp
from provisioning.drivers import process_control, server_log
from provisioning.drivers.connections import Access, Endpoint
from provisioning.drivers.isolation import Isolation
from provisioning.drivers.programs import mongod_path
from provisioning.drivers.unix_users import UnixUser

# Below the range that Linux gives to outgoing connections, so no client takes a restarting member's port.
PORTS = range(20000, 32000)
LOG_TAIL_BYTES = 1024 * 1024


@dataclass(frozen=True)
class TlsFiles:
    # The private key and the certificate, with its chain.
    identity: str = field(repr=False)
    authorities: str
    # The certificate's, in SQL.
    number: int


@dataclass(frozen=True)
class Launch:
    """Everything that a mongod is started with."""

    spec: Spec
    address: str
    replica_set: str
    memory_mb: int
    key: str
    # mongod reads it only when it makes the oplog, so it is no part of the spec.
    oplog_mb: int | None = None
    is_shared: bool = False
    cpu_weight: int = ORDINARY_CPU_WEIGHT
    io_mb_per_second: int = 0
    # Of a cluster's member. Only a router is given the config servers, as "set/host:port,...".
    part: str = ""
    config_servers: str = ""
    # Unless the spec has TLS off. They are no part of it, since a running process can load new ones.
    tls_files: TlsFiles | None = None
    ca_file: str = ""
    # No part of the spec either, since a running process can be told.
    is_expiry_paused: bool = False

    @property
    def endpoint(self) -> Endpoint:
        access = Access(self.key, self.ca_file)
        return (access.router if self.part == cluster.ROUTERS else access.member)(self.address)

    @property
    def size(self) -> Size:
        return Size(self.memory_mb, self.cpu_weight, self.io_mb_per_second)

    @property
    def options(self) -> dict[str, Any]:
        defaults = options.defaults(self.memory_mb, bool(self.replica_set))
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        defaults |= server_parameters.server_options(
            self.spec.version, self.memory_mb, self.is_shared, descriptors
        )
        return options.fitted(defaults | choices.flat(self.spec.options), self.memory_mb)

    @property
    def cache_gb(self) -> float:
        return float(self.options[options.CACHE])


def stamp_of(config_path: str) -> Stamp | None:
    """Read the stamp from a configuration file's name, by which a process itself says what spec it runs."""
    match = re.search(r"/mongod-([0-9a-f]+)-(\d+)\.conf$", config_path)
    return Stamp(match[1], int(match[2])) if match else None


def free_port(host: str, taken: Collection[str] = ()) -> str:
    for _ in range(200):
        port = secrets.choice(PORTS)
        with socket.socket() as probe:
            try:
                probe.bind((host, port))
            except OSError:
                continue
        if f"{host}:{port}" not in taken:
            return f"{host}:{port}"
    raise OSError(f"Found no free port on {host} between {PORTS.start} and {PORTS.stop}.")


def running_in(home: Home) -> dict[str, Process]:
    """Return, by name, every mongod that was started from this home and still runs, whatever SQL says."""
    records = (record for record in sorted(home.run.glob("member-*")) if not record.suffix)
    found = {record.name.removeprefix("member-"): Process.recorded_in(record) for record in records}
    return {name: process for name, process in found.items() if process}


def started_from(home: Home) -> dict[str, Process]:
    """Find the home's mongods by their command lines, for when the records of `running_in` are lost."""
    found = {}
    for process in filter(None, (Process.with_pid(int(at.name)) for at in Path("/proc").glob("[0-9]*"))):
        match process.arguments:
            case [program, "--config", config, ""] if Path(program).is_relative_to(home.programs):
                if Path(config).parent.parent == home.members:
                    found[Path(config).parent.name] = process
    return found


@dataclass(frozen=True)
class Mongod:
    home: Home
    name: str
    # The home's. A member runs as its own instead, where the host allows.
    user: UnixUser
    is_member: bool = False

    @property
    def isolation(self) -> Isolation:
        return Isolation(self.home, self.name)

    @property
    def owner(self) -> UnixUser:
        """Return the Unix user that owns the data."""
        found = self.data.stat()
        return UnixUser(found.st_uid, found.st_gid) if found.st_uid else self.user

    @property
    def folder(self) -> Path:
        return self.home.members / self.name

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def has_files(self) -> bool:
        return self.data.is_dir() and any(self.data.iterdir())

    @property
    def log(self) -> Path:
        return self.folder / "log" / "mongod.log"

    @property
    def _record(self) -> Path:
        return self.home.run / f"member-{self.name}"

    def lock(self, timeout: float = 60) -> FileLock:
        """Return the lock to take before starting, stopping or removing the member."""
        return FileLock(self._record.with_suffix(".lock"), timeout=timeout)

    @property
    def process(self) -> Process | None:
        return Process.recorded_in(self._record)

    @property
    def stamp(self) -> Stamp | None:
        """Return the running process's stamp.

        Only a start, which needs the last process gone, changes the file.
        """
        return self.last_stamp if self.process else None

    @property
    def last_stamp(self) -> Stamp | None:
        return next((stamp_of(str(config)) for config in self.folder.glob("mongod-*.conf")), None)

    def reclaim(self, process: Process) -> None:
        """Record a running process whose record was lost. Call it under the lock."""
        record_process(process.pid, self._record)
        self.isolation.reclaim(process.pid)

    def start(self, launch: Launch, wrapper: tuple[str, ...] = ()) -> str | None:
        """Start mongod and return what its isolation lacks, or None if it runs already.

        Call it under the lock.
        """
        if self.process:
            return None
        isolation = self.isolation
        user = (isolation.prepare(launch.size, self.files) if self.is_member else None) or self.user
        config = self._write_files(launch, user)
        program = mongod_path(self.home, launch.spec.version, launch.part == cluster.ROUTERS)
        command = [*wrapper, str(program), "--config", str(config)]
        output = self.folder / "output.log"
        output.touch(0o600)
        popen, version = user.popen, launch.spec.version
        popen["env"] |= server_parameters.environment(version, os.uname().release)
        if not server_parameters.wants_huge_pages(version):
            popen["preexec_fn"] = process_control.disable_huge_pages
        start_detached(command, record=self._record, output=output, confine=isolation.admit, **popen)
        return isolation.why_not_isolated

    def _write_files(self, launch: Launch, user: UnixUser) -> Path:
        self.folder.mkdir(exist_ok=True)
        self.folder.chmod(0o711)
        for folder in (self.data, self.log.parent, *self.folder.glob(self.aside("*").name)):
            user.own_folder(folder)
        for old in (*self.folder.glob("mongod-*.conf"), self.folder / "output.log"):
            old.unlink(missing_ok=True)
        config = self.folder / f"mongod-{launch.spec.stamp.digest}-{launch.spec.generation}.conf"
        write_atomically(self.folder / "key", launch.key, owner=user.uid)
        self.write_tls_files(launch.tls_files, user)
        write_atomically(self.folder / "log.offset", str(self.log_size))
        # JSON is YAML.
        write_atomically(config, json.dumps(self._configuration(launch), indent=2), owner=user.uid)
        return config

    @property
    def _tls_paths(self) -> tuple[Path, Path]:
        return self.folder / "identity.pem", self.folder / "authorities.pem"

    def write_tls_files(self, files: TlsFiles | None, user: UnixUser | None = None) -> None:
        """Write or remove the TLS files, under the lock.

        A running process keeps the old ones until it reloads.
        """
        for path, text in zip(
            self._tls_paths, (files.identity, files.authorities) if files else ("", ""), strict=True
        ):
            if text:
                write_atomically(path, text, owner=(user or self.owner).uid)
            else:
                path.unlink(missing_ok=True)

    def _configuration(self, launch: Launch) -> dict[str, object]:
        host, port = parse_host(launch.address)
        fixed: dict[str, object] = {
            "net.bindIp": host,
            "net.port": port,
            "net.unixDomainSocket.enabled": False,
            "storage.dbPath": str(self.data),
            "systemLog.destination": "file",
            "systemLog.path": str(self.log),
            "systemLog.logAppend": True,
            "security.authorization": "enabled",
            "security.keyFile": str(self.folder / "key"),
            # On an arbiter, which has no users, the exception would stay open for good.
            "setParameter.enableLocalhostAuthBypass": False,
        } | ({"replication.replSetName": launch.replica_set} if launch.replica_set else {})
        fixed |= options.workarounds(launch.spec.version)
        if launch.spec.tls != tls.TlsMode.OFF:
            fixed |= tls.server_options(launch.spec.tls, *map(str, self._tls_paths))
        if launch.part == cluster.ROUTERS:
            del fixed["storage.dbPath"], fixed["security.authorization"]
            fixed["sharding.configDB"] = launch.config_servers
            return options.nested(options.of_router(launch.options) | fixed)
        if launch.part:
            fixed["sharding.clusterRole"] = "configsvr" if launch.part == cluster.CONFIG else "shardsvr"
        if launch.is_shared:
            # All sandboxes' scripts would run in this one process. No option can turn it on.
            fixed["security.javascriptEnabled"] = False
        if launch.is_expiry_paused and launch.part != cluster.CONFIG:
            fixed["setParameter.ttlMonitorEnabled"] = False
        if launch.oplog_mb:
            fixed["replication.oplogSizeMB"] = launch.oplog_mb
        return options.nested(launch.options | fixed)

    @property
    def log_size(self) -> int:
        return self.log.stat().st_size if self.log.exists() else 0

    @property
    def silent_seconds(self) -> float:
        """Return the seconds since the log last grew.

        WiredTiger logs every 20 s during a long checkpoint or recovery.
        """
        return time.time() - (self.log.stat().st_mtime if self.log.exists() else 0)

    @property
    def has_crashed(self) -> bool:
        """Return whether the process ended by itself or for lack of memory, not by a signal or reboot."""
        return bool(self.isolation.oom_error) or server_log.has_fatal_line(self.log_since_start())

    @property
    def needs_recovery(self) -> bool:
        """Return whether the ended process shut down uncleanly. A clean shutdown empties mongod.lock."""
        lock = self.data / "mongod.lock"
        return lock.exists() and lock.stat().st_size > 0

    def log_since_start(self) -> str:
        try:
            offset = int((self.folder / "log.offset").read_text())
        except (FileNotFoundError, ValueError):
            offset = 0  # A power cut can leave the file empty.
        if not (log := server_log.open_own(self.log)):
            return ""
        with log:
            log.seek(max(offset, self.log_size - LOG_TAIL_BYTES))
            return log.read(2 * LOG_TAIL_BYTES).decode(errors="replace")

    def last_error(self) -> str:
        if killed := self.isolation.oom_error:
            return killed
        output = self.folder / "output.log"
        try:
            printed = output.read_text(errors="replace") if output.exists() else ""
            # A power cut can leave NULs, which PostgreSQL refuses to store.
            return server_log.last_error(self.log_since_start(), printed).replace("\0", "")
        except OSError:
            return ""

    @property
    def data_mb(self) -> float:
        """Return the size of the data files.

        Ask once the process has ended, since a running one removes files.
        """
        return sum(path.stat().st_size for path in self.data.rglob("*") if path.is_file()) / 2**20

    @property
    def files(self) -> int:
        """Count the data files.

        WiredTiger has one for each collection and each index, until some minutes after it is dropped.
        """
        return sum(name.endswith(".wt") for _, _, names in os.walk(self.data) for name in names)

    @property
    def temporary_bytes(self) -> int:
        """Return the bytes that sorts and groups have spilled to disk."""
        total = 0
        for folder, _, names in os.walk(self.data / "_tmp"):
            for name in names:
                with suppress(FileNotFoundError):
                    total += Path(folder, name).lstat().st_size
        return total

    def aside(self, label: str) -> Path:
        return self.folder / f"data-before-{label}"

    def set_data_aside(self, label: str = "") -> None:
        """Move the data aside, leaving an empty start. Call it under the lock, once the process has ended."""
        self.data.mkdir(parents=True, exist_ok=True)
        self.data.rename(self.aside(label or secrets.token_hex(4)))

    def put_data_back(self, label: str) -> None:
        """Replace the data with what was set aside. Call it under the lock, once the process has ended."""
        if self.aside(label).exists():
            if self.data.exists():
                shutil.rmtree(self.data)
            self.aside(label).rename(self.data)

    def discard_aside(self, label: str) -> None:
        if self.aside(label).exists():
            shutil.rmtree(self.aside(label))

    def remove(self) -> None:
        """Remove the member's files and isolation. Call it under the lock, once the process has ended."""
        if self.folder.exists():
            shutil.rmtree(self.folder)
        self.isolation.remove()
        self._record.unlink(missing_ok=True)
