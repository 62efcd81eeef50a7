"""Applications whose drivers are old: Debian's Java and Ruby drivers, and a bare handshake that names any."""

import os
import socket
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import bson
from pymongo.uri_parser import parse_uri

SOURCES = Path(__file__).parent / "applications"
JAVA = ["java", "-cp", "/usr/share/java/mongo-java-driver.jar", str(SOURCES / "OldApplication.java")]
RUBY = ["ruby", str(SOURCES / "old_application.rb")]
OP_MSG = 2013


def allow_their_login(hosted):
    """Both know only SCRAM-SHA-1, and Changeover's users have only SCRAM-SHA-256."""
    login = parse_uri(hosted.uri)
    change = {"pwd": login["password"], "mechanisms": ["SCRAM-SHA-1", "SCRAM-SHA-256"]}
    with hosted.primary.client() as root:
        root[login["database"]].command("updateUser", login["username"], **change)


@contextmanager
def running(command, uri):
    """Yields what the application says of its one write. It stays connected meanwhile."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"MONGODB_URI": uri}, text=True, **pipes) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


@contextmanager
def handshake(address, application, driver, version):
    """A connection that has introduced itself, as an idle application's monitor has."""
    client = {"application": {"name": application}, "driver": {"name": driver, "version": version}}
    body = bson.encode({"hello": 1, "client": client | {"os": {"type": "Linux"}}, "$db": "admin"})
    host, _, port = address.rpartition(":")
    with socket.create_connection((host, int(port)), 30) as connection:
        connection.sendall(struct.pack("<iiiiIB", 21 + len(body), 1, 0, OP_MSG, 0, 0) + body)
        assert connection.recv(65536)
        yield
