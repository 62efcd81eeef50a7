"""A database in a real stack. What it says of the members comes from the servers and their logs."""

import json
import signal
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import quote
from zlib import crc32

import pymongo
from pymongo.errors import PyMongoError

from controlplane.home import Home
from controlplane.processes import Process
from tests.support.waiting import until

STARTING, SIGNALLED, STATE_CHANGE, BUILD_INFO, LISTENING = 4615611, 23377, 21358, 23403, 23016
NEW_CONFIG = 21392


@dataclass(frozen=True)
class Server:
    address: str
    home: Path
    folder: Path

    def client(self, timeout=10):
        return pymongo.MongoClient(
            self.address,
            directConnection=True,
            username="__system",
            password=(self.folder / "key").read_text(),
            authSource="local",
            timeoutMS=timeout * 1000,
            **({"tlsCAFile": str(self.folder / "authorities.pem")} if self.tls_mode else {}),
        )

    @property
    def tls_mode(self):
        """As it was last started."""

        def net():
            with suppress(FileNotFoundError):
                return next(
                    (json.loads(c.read_text())["net"] for c in self.folder.glob("mongod-*.conf")), None
                )

        return until(net).get("tls", {}).get("mode")

    def ask(self, command, timeout=10):
        with self.client(timeout) as client:
            return client.admin.command(command)

    @property
    def version(self):
        return self.ask("buildInfo")["version"]

    @property
    def fcv(self):
        answer = self.ask({"getParameter": 1, "featureCompatibilityVersion": 1})
        return answer["featureCompatibilityVersion"]["version"]

    @property
    def role(self):
        try:
            hello = self.ask("hello", 2) if self.process else {}
        except PyMongoError:
            return "down"
        if hello.get("isWritablePrimary"):
            return "primary" if "setName" in hello else "standalone"
        if hello.get("arbiterOnly"):
            return "arbiter"
        return "secondary" if hello.get("secondary") else "recovering" if hello else "down"

    @property
    def process(self):
        return Process.recorded_in(Home(self.home).run / f"member-{self.folder.name}")

    def kill(self):
        process = self.process
        process.send(signal.SIGKILL)
        assert process.ends_within(30)

    def logged(self, *ids):
        """(time, entry) for each such line of the server's own log."""
        marks = [f'"id":{number},' for number in ids]
        lines = (self.folder / "log" / "mongod.log").read_text(errors="replace").split("\n")[:-1]
        entries = [json.loads(line) for line in lines if any(mark in line[:120] for mark in marks)]
        return [(datetime.fromisoformat(entry["t"]["$date"]).timestamp(), entry) for entry in entries]

    @property
    def versions_started(self):
        """Each run's version, oldest first."""
        return [entry["attr"]["buildInfo"]["version"] for _, entry in self.logged(BUILD_INFO)]


class Hosted:
    """As a context manager, it deletes the database afterwards."""

    def __init__(self, stack, database, deployment, api=None):
        self.stack, self.id, self.deployment_id, self.api = stack, database, deployment, api or stack.api

    @classmethod
    def create(cls, stack, version="7.0.34", plan="production", api=None, **fields):
        api = api or stack.api
        body = {"name": f"test-{uuid.uuid4().hex[:8]}", "plan": plan, "version": version} | fields
        operation = stack.wait(api.post("databases/", json=body))
        assert operation["state"] == "succeeded", operation["reason"]
        return cls(stack, operation["database"], operation["deployment"], api)

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind:
            print(self.stack.tail(), *map(timeline, reversed(self.operations)), sep="\n")
        self.delete()

    def delete(self):
        response = self.api.delete(f"databases/{self.id}/")
        return None if response.status_code == 404 else self.stack.wait(response)

    @property
    def uri(self):
        """With the path of a fresh download in place of the authorities' file, if it names one."""
        uri = self.api.get(f"databases/{self.id}/connection/").json()["uri"]
        return uri.replace("changeover-ca.pem", quote(self.ca_file)) if "tlsCAFile=" in uri else uri

    @property
    def ca_file(self):
        text = self.api.get("tls/authorities/").text
        if not (path := self.stack.home / f"download-{crc32(text.encode())}.pem").exists():
            path.write_text(text)
        return str(path)

    @property
    def deployment(self):
        """The product's own record."""
        return self.api.get(f"deployments/{self.deployment_id}/").json()

    @property
    def operations(self):
        return self.api.get("operations/", params={"database": self.id}).json()["results"]

    def post(self, action, **body):
        return self.api.post(f"deployments/{self.deployment_id}/{action}/", json=body)

    def run(self, action, **body):
        """Returns the operation in its final state."""
        return self.stack.wait(self.post(action, **body), timeout=400)

    def change(self, version, **body):
        return self.run("change-version", version=version, **body)

    @property
    def servers(self):
        """In the order created. After a change of shape, call `forget_servers`."""
        if not hasattr(self, "_servers"):
            folders = until(self._folders)
            self._servers = [Server(address, self.stack.home, folder) for address, folder in folders]
        return self._servers

    def forget_servers(self):
        vars(self).pop("_servers", None)

    def _folders(self):
        by_address = {}
        for config in Home(self.stack.home).members.glob("*/mongod-*.conf"):
            try:
                net = json.loads(config.read_text())["net"]
            except FileNotFoundError:
                continue
            by_address[f"{net['bindIp']}:{net['port']}"] = config.parent
        addresses = [member["address"] for member in self.deployment["members"]]
        return set(addresses) <= by_address.keys() and [(a, by_address[a]) for a in addresses]

    def server(self, address):
        return next(server for server in self.servers if server.address == address)

    @property
    def versions(self):
        return [server.version for server in self.servers]

    @property
    def primary(self):
        leading = ("primary", "standalone")
        return until(lambda: next((server for server in self.servers if server.role in leading), None))

    @property
    def secondaries(self):
        return [server for server in self.servers if server.role == "secondary"]

    @property
    def config(self):
        """Without the counters that every reconfiguration and election raises."""
        config = self.primary.ask("replSetGetConfig")["config"]
        return {name: value for name, value in config.items() if name not in ("version", "term")}

    @property
    def term(self):
        return self.primary.ask("replSetGetStatus")["term"]

    def await_healthy(self, timeout=120):
        serving = ("primary", "standalone", "secondary", "arbiter")
        until(lambda: all(server.role in serving for server in self.servers), timeout=timeout)
        return self.primary


def timeline(operation):
    def line(step):
        began = datetime.fromisoformat(step["started_at"])
        took = (datetime.fromisoformat(step["finished_at"] or step["started_at"]) - began).total_seconds()
        at = began.time().isoformat("milliseconds")
        return f"  {at} {took:5.2f} s {step['state']:7} {step['title']} {step['detail']}"

    head = f"{operation['title']}: {operation['state']}. {operation['reason']}"
    return "\n".join([head, *map(line, operation["steps"])])
