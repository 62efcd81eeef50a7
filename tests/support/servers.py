"""Servers that an operator runs beside the control plane."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote

from controlplane.supervisor import die_with_parent
from tests.support.processes import UNPRIVILEGED, free_port
from tests.support.programs import shared_package, shared_redis
from tests.support.waiting import until

LOOPBACK = "127.0.0.1"
PASSWORD = "p@ss/w0rd#9"


class Server:
    def __init__(self, address=LOOPBACK):
        self.address = address
        self.folder = Path(tempfile.mkdtemp(prefix="changeover-server-", dir="/var/tmp"))
        os.chown(self.folder, UNPRIVILEGED.get("user", -1), -1)
        self.port = free_port()
        self.command, self.url, self.process = [], "", None
        self.is_ready = self._listens

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop()
        shutil.rmtree(self.folder)

    def run(self, *command):
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, timeout=300, **UNPRIVILEGED)

    def make_certificate(self, name):
        """Self-signed, as cert.pem and key.pem."""
        request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=tests -addext"
        self.run(shared_redis().with_name("openssl"), *request.split(), f"subjectAltName={name}")

    def start(self):
        self.process = subprocess.Popen(
            self.command, cwd=self.folder, preexec_fn=partial(die_with_parent, os.getpid()), **UNPRIVILEGED
        )
        until(lambda: self.process.poll() is not None or self.is_ready())
        assert self.process.poll() is None

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(60)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.address, self.port)) == 0


@contextmanager
def redis_server(tls=False, address=LOOPBACK):
    with Server(address) as server:
        options = f"--port {server.port}"
        if tls:
            server.make_certificate("IP:127.0.0.1")
            options = (
                f"--port 0 --tls-port {server.port} --tls-auth-clients no "
                "--tls-cert-file cert.pem --tls-key-file key.pem"
            )
        options += f" --bind {address} --locale-collate C --requirepass {PASSWORD}"
        server.command = [shared_redis(), *options.split(), "--save", ""]
        server.url = f"{'rediss' if tls else 'redis'}://:{quote(PASSWORD, safe='')}@{address}:{server.port}/2"
        server.start()
        yield server


@contextmanager
def postgresql(address=LOOPBACK):
    programs = shared_package("postgresql")
    with Server(address) as server:
        (server.folder / "password").write_text(PASSWORD)
        (server.folder / "password").chmod(0o644)
        options = "-D data -U changeover --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        server.run(programs / "initdb", *options.split())
        with (server.folder / "data" / "pg_hba.conf").open("a") as rules:
            rules.write("host all all samenet scram-sha-256\n")
        place = ["-h", address, "-p", str(server.port)]
        quiet = ["-c", "log_min_messages=fatal"]
        server.command = [programs / "postgres", "-D", "data", "-k", "", "-N", "300", *quiet, *place]
        server.is_ready = lambda: subprocess.run([programs / "pg_isready", "-q", *place]).returncode == 0
        server.url = f"postgres://changeover:{quote(PASSWORD, safe='')}@{address}:{server.port}/postgres"
        server.start()
        yield server


@contextmanager
def s3_server(address=LOOPBACK):
    """`env` holds the settings that make a control plane use it."""
    with Server(address) as server:
        server.bucket = server.folder / "data" / "backups"
        server.run("mkdir", "-p", server.bucket)
        place = f"{address}:{server.port}"
        keys = ["MINIO_ROOT_USER=tests", f"MINIO_ROOT_PASSWORD={PASSWORD}"]
        quiet = ["MINIO_UPDATE=off", "MINIO_BROWSER=off", f"HOME={server.folder}"]
        program = shared_package("minio-server") / "minio"
        server.command = ["env", *keys, *quiet, program, "server", "--quiet", "--address", place, "data"]
        server.env = {
            "CHANGEOVER_BACKUP_BUCKET": "s3://backups/fleet/",
            "CHANGEOVER_BACKUP_ENDPOINT": f"http://{place}",
            "AWS_ACCESS_KEY_ID": "tests",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": address,
            # Most tests count the backups that they ask for.
            "CHANGEOVER_FIRST_BACKUP_SECONDS": "900",
        }
        server.start()
        yield server


@contextmanager
def pgbouncer(before):
    """Debian's, in session mode and otherwise with its defaults, in front of a `postgresql()`."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "This test needs `pgbouncer` on the PATH."
    with Server() as server:
        files = {
            "users": f'"changeover" "{PASSWORD}"\n',
            "pgbouncer.ini": (
                f"[databases]\n* = host={before.address} port={before.port}\n"
                f"[pgbouncer]\nlisten_addr = {server.address}\nlisten_port = {server.port}\n"
                "unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = session\n"
            ),
        }
        for name, text in files.items():
            (server.folder / name).write_text(text)
            (server.folder / name).chmod(0o644)
        server.command = [program, "--quiet", "pgbouncer.ini"]
        server.url = before.url.replace(f":{before.port}/", f":{server.port}/")
        server.start()
        yield server
