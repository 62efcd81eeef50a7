"""A real BIND, primary for one zone, which takes updates that are signed with one key."""

import base64
import os
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import dns.exception
import dns.message
import dns.query

from provisioning.drivers.mongod import free_port
from tests.support.waiting import until

ZONE = "db.changeover.test"
CONFIG = """
options {{
  directory "{folder}"; pid-file none; session-keyfile none; recursion no; dnssec-validation no;
  listen-on port {port} {{ {address}; }}; listen-on-v6 {{ none; }}; notify no;
}};
controls {{ }};
key "changeover" {{ algorithm hmac-sha256; secret "{secret}"; }};
zone "{zone}" {{ type primary; file "zone"; allow-update {{ key changeover; }}; }};
"""
RECORDS = "$TTL 30\n@ SOA ns hostmaster 1 3600 600 86400 5\n@ NS ns\nns A {address}\n"


@dataclass(frozen=True)
class NameServer:
    address: str
    port: int
    secret: str
    folder: Path

    @property
    def env(self):
        return {
            "CHANGEOVER_DNS_ZONE": ZONE,
            "CHANGEOVER_DNS_SERVER": f"{self.address}:{self.port}",
            "CHANGEOVER_DNS_KEY": f"hmac-sha256:changeover:{self.secret}",
        }

    def ask(self, name, kind):
        reply = dns.query.tcp(dns.message.make_query(name, kind), self.address, 5, self.port)
        return sorted(record.to_text() for found in reply.answer for record in found)

    @property
    def as_resolver(self):
        """A prefix for a command that is to ask only this server, on port 53. It needs root."""
        (path := self.folder / "resolv.conf").write_text(f"nameserver {self.address}\n")
        return ["unshare", "--mount", "sh", "-c", f'mount --bind {path} /etc/resolv.conf && exec "$@"', "sh"]


@contextmanager
def name_server(address="127.0.0.1", port=None):
    port = port or int(free_port(address).rpartition(":")[2])
    with tempfile.TemporaryDirectory() as name:
        server = NameServer(address, port, base64.b64encode(os.urandom(32)).decode(), folder := Path(name))
        (folder / "named.conf").write_text(CONFIG.format(zone=ZONE, **vars(server)))
        (folder / "zone").write_text(RECORDS.format(address=address))

        def answers():
            assert process.poll() is None, (folder / "log").read_text()
            with suppress(OSError, dns.exception.DNSException):
                return server.ask(ZONE, "SOA")

        command = ["/usr/sbin/named", "-g", "-n", "1", "-c", folder / "named.conf"]
        with (folder / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
            try:
                until(answers)
                yield server
            finally:
                process.kill()
