"""Real mongods that no control plane manages: what an operator would ask Changeover to watch."""

import contextlib
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import pymongo
from pymongo.errors import PyMongoError

from tests.support.processes import free_port

# Every character here needs escaping in a connection string.
PASSWORD = "p@ss:w/rd%#?"


def eventually(check, seconds=60):
    """The first true result of `check`; MongoDB's errors count as not yet."""
    deadline, error = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if result := check():
                return result
        except PyMongoError as raised:
            error = raised
        time.sleep(0.1)
    raise AssertionError(f"{check} was not true within {seconds} s") from error


class PlainMember:
    def __init__(self, mongod, folder, options):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.folder = folder
        self.process = None
        folder.mkdir(parents=True)
        self.command = [
            *(mongod, "--port", self.port, "--dbpath", folder, "--logpath", folder / "log", "--logappend"),
            *("--bind_ip", "127.0.0.1", "--nounixsocket", "--wiredTigerCacheSizeGB", "0.25"),
            *("--setParameter", "diagnosticDataCollectionEnabled=false", *options),
        ]

    def start(self):
        self.process = subprocess.Popen([str(part) for part in self.command], stdout=subprocess.DEVNULL)

    def listens(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self):
        self.kill()
        self.start()
        eventually(self.listens)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


class PlainSet:
    """`with PlainSet(mongod, [{}, {}, {"arbiterOnly": True}]) as servers:`; `layout=None` is a standalone.

    `mongod` is the program's path. The first member starts as primary. With `auth` there are the
    users `root` and `monitor` (clusterMonitor), and `uri()` logs in as the latter.
    """

    name = "plain"

    def __init__(self, mongod, layout=({}, {}, {}), *, auth=False, options=()):
        self.mongod, self.layout, self.auth = mongod, layout, auth
        self.folder = Path(tempfile.mkdtemp(prefix="plain-set-"))
        self.key = secrets.token_hex(16) if auth else ""
        self.options = [*options, *(("--replSet", self.name, "--oplogSize", "50") if layout else ())]
        self.members = []
        self._clients = {}
        if auth:
            (self.folder / "key").touch(mode=0o600)
            (self.folder / "key").write_text(self.key)
            self.options += ["--keyFile", self.folder / "key"]

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.stop)
            self._start()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        for client in self._clients.values():
            with pymongo.timeout(1):
                client.close()
        for member in self.members:
            member.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def uri(self, user="monitor", password=PASSWORD):
        login = f"{user}:{quote(password, safe='')}@" if self.auth else ""
        hosts = ",".join(member.address for member in self.members)
        return f"mongodb://{login}{hosts}/" + (f"?replicaSet={self.name}" if self.layout else "")

    def client(self, member=None):
        """A direct client that may do anything; to the primary unless a member is given."""
        member = member or self.primary()
        if member not in self._clients:
            login = {"username": "__system", "password": self.key, "authSource": "local"} if self.auth else {}
            self._clients[member] = pymongo.MongoClient(
                member.address, directConnection=True, timeoutMS=30_000, **login
            )
        return self._clients[member]

    def primary(self):
        return eventually(lambda: next(filter(self._takes_writes, self.members), None))

    def add_user(self, name, *roles):
        self.client().admin.command("createUser", name, pwd=PASSWORD, roles=list(roles))

    def start_member(self):
        """One more process, which is not in the set until `reconfigure` names it."""
        member = PlainMember(self.mongod, self.folder / str(len(self.members)), self.options)
        self.members.append(member)
        member.start()
        return member

    def reconfigure(self, change):
        """`change` edits the configuration in place."""

        def attempt():
            config = self.client().admin.command("replSetGetConfig")["config"]
            change(config)
            return self.client().admin.command("replSetReconfig", config | {"version": config["version"] + 1})

        eventually(attempt)

    def _takes_writes(self, member):
        with contextlib.suppress(PyMongoError), pymongo.timeout(1):
            return self.client(member).admin.command("hello")["isWritablePrimary"]
        return False

    def _start(self):
        for _ in self.layout or [{}]:
            self.start_member()
        for member in self.members:
            eventually(member.listens)
        if self.layout:
            self._initiate()
        if self.auth:
            self.add_user("root", "root")
            self.add_user("monitor", "clusterMonitor")
        if self.layout:
            eventually(self._is_settled)

    def _initiate(self):
        seats = [
            {"_id": number, "host": member.address, **fields}
            for number, (member, fields) in enumerate(zip(self.members, self.layout, strict=True))
        ]
        admin = self.client(self.members[0]).admin
        config = {"_id": self.name, "members": seats, "settings": {"heartbeatIntervalMillis": 500}}
        eventually(lambda: admin.command("replSetInitiate", config))
        # Left alone, the first election takes 10 s.
        eventually(lambda: self._takes_writes(self.members[0]) or not admin.command("replSetStepUp"))

    def _is_settled(self):
        seen = self.client().admin.command("replSetGetStatus")["members"]
        written = max(peer["optime"]["ts"] for peer in seen if "optime" in peer)
        return all(
            peer["state"] == 7
            or (
                peer["state"] in (1, 2)
                and (fields.get("secondaryDelaySecs") or peer["optime"]["ts"] == written)
            )
            for peer, fields in zip(seen, self.layout, strict=True)
        )
