"""One member's process and files on this host."""

import json
import re
import secrets
import shutil
import socket
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from pymongo.uri_parser_shared import parse_host

from controlplane.files import write_atomically
from controlplane.home import Home
from controlplane.processes import Process, start_detached
from provisioning.drivers import server_log
from provisioning.drivers.programs import mongod_path
from provisioning.drivers.unix_users import UnixUser
from provisioning.rules import choices, options
from provisioning.rules.spec import Spec, Stamp

# Below the range that Linux gives to outgoing connections, so no client takes a restarting member's port.
PORTS = range(20000, 32000)
LOG_TAIL_BYTES = 1024 * 1024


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


def stamp_of(config_path: str) -> Stamp | None:
    """The configuration file's name carries the spec, so a process itself says what it runs."""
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
    """By name: every mongod that was started from this home and still runs, whatever SQL says."""
    records = (record for record in sorted(home.run.glob("member-*")) if not record.suffix)
    found = {record.name.removeprefix("member-"): Process.recorded_in(record) for record in records}
    return {name: process for name, process in found.items() if process}


@dataclass(frozen=True)
class Mongod:
    home: Home
    name: str
    user: UnixUser

    @property
    def folder(self) -> Path:
        return self.home.members / self.name

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def log(self) -> Path:
        return self.folder / "log" / "mongod.log"

    @property
    def _record(self) -> Path:
        return self.home.run / f"member-{self.name}"

    def lock(self, timeout: float = 60) -> FileLock:
        """Held to start, stop or remove it."""
        return FileLock(self._record.with_suffix(".lock"), timeout=timeout)

    @property
    def process(self) -> Process | None:
        return Process.recorded_in(self._record)

    @property
    def stamp(self) -> Stamp | None:
        """That of the running process: only a start, which needs the last one gone, changes the file."""
        configs = list(self.folder.glob("mongod-*.conf"))
        return stamp_of(str(configs[0])) if configs and self.process else None

    def start(self, launch: Launch, wrapper: tuple[str, ...] = ()) -> None:
        """Does nothing if it runs. Call it under the lock."""
        if self.process:
            return
        config = self._write_files(launch)
        command = [*wrapper, str(mongod_path(self.home, launch.spec.version)), "--config", str(config)]
        output = self.folder / "output.log"
        start_detached(command, record=self._record, output=output, **self.user.popen)

    def _write_files(self, launch: Launch) -> Path:
        self.folder.mkdir(exist_ok=True)
        self.folder.chmod(0o711)
        self.user.own_folder(self.data)
        self.user.own_folder(self.log.parent)
        for old in (*self.folder.glob("mongod-*.conf"), self.folder / "output.log"):
            old.unlink(missing_ok=True)
        config = self.folder / f"mongod-{launch.spec.stamp.digest}-{launch.spec.generation}.conf"
        write_atomically(self.folder / "key", launch.key, owner=self.user.uid)
        write_atomically(self.folder / "log.offset", str(self.log_size))
        # JSON is YAML.
        write_atomically(config, json.dumps(self._configuration(launch), indent=2), owner=self.user.uid)
        return config

    def _configuration(self, launch: Launch) -> dict[str, object]:
        host, port = parse_host(launch.address)
        fixed = {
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
        if launch.is_shared:
            # All sandboxes' scripts would run in this one process. No option can turn it on.
            fixed["security.javascriptEnabled"] = False
        if launch.oplog_mb:
            fixed["replication.oplogSizeMB"] = launch.oplog_mb
        defaults = options.defaults(launch.memory_mb, bool(launch.replica_set))
        return options.nested(defaults | choices.flat(launch.spec.options) | fixed)

    @property
    def log_size(self) -> int:
        return self.log.stat().st_size if self.log.exists() else 0

    def log_since_start(self) -> str:
        if not self.log.exists():
            return ""
        try:
            offset = int((self.folder / "log.offset").read_text())
        except (FileNotFoundError, ValueError):
            offset = 0  # A power cut can leave the file empty.
        with self.log.open(errors="replace") as log:
            log.seek(max(offset, self.log_size - LOG_TAIL_BYTES))
            return log.read()

    def last_words(self) -> str:
        output = self.folder / "output.log"
        try:
            printed = output.read_text(errors="replace") if output.exists() else ""
            # A power cut can leave NULs, which PostgreSQL refuses to store.
            return server_log.last_words(self.log_since_start(), printed).replace("\0", "")
        except OSError:
            return ""

    @property
    def data_mb(self) -> float:
        """Ask once the process has ended, since a running server removes files."""
        return sum(path.stat().st_size for path in self.data.rglob("*") if path.is_file()) / 2**20

    def aside(self, label: str) -> Path:
        return self.folder / f"data-before-{label}"

    def set_data_aside(self, label: str = "") -> None:
        """The next start finds an empty folder. Call it under the lock, once the process has ended."""
        self.data.mkdir(parents=True, exist_ok=True)
        self.data.rename(self.aside(label or secrets.token_hex(4)))

    def put_data_back(self, label: str) -> None:
        """In place of what it has written since. Call it under the lock, once the process has ended."""
        if self.aside(label).exists():
            if self.data.exists():
                shutil.rmtree(self.data)
            self.aside(label).rename(self.data)

    def discard_aside(self, label: str) -> None:
        if self.aside(label).exists():
            shutil.rmtree(self.aside(label))

    def remove(self) -> None:
        """Call it under the lock, once the process has ended."""
        if self.folder.exists():
            shutil.rmtree(self.folder)
        self._record.unlink(missing_ok=True)
