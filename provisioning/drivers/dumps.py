"""mongodump, as a stream. It ends with its caller, and does not wait for ever."""

import io
import json
import os
import re
import select
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any
from urllib.parse import quote, urlencode

import pymongo

from controlplane import conda
from controlplane.builds import Build
from controlplane.home import Home
from controlplane.supervisor import die_with_parent
from provisioning.drivers.connections import APP_NAME, Client, Endpoint

Say = Callable[[str], None]

CONNECT_SECONDS = 20
SILENCE_SECONDS = 600
BUFFER_BYTES = 256 * 1024
LOG_TAIL_BYTES = 64 * 1024
# The tools know only the first, which stands for all three.
LAX_TLS = ("tlsInsecure", "tlsAllowInvalidCertificates", "tlsAllowInvalidHostnames")


class ToolFailed(Exception):
    """A dump tool failed, and another try may work. The message has no password and no part of a document."""


@dataclass(frozen=True)
class NamespaceAddress:
    """A namespace and how to reach it.

    Without `replica_set`, the first host is used directly, in any role.
    """

    hosts: tuple[str, ...]
    namespace: str
    # As in Endpoint.
    login: tuple[tuple[str, Any], ...] = field(repr=False)
    replica_set: str = ""
    # Of a cluster, whose `hosts` are its routers.
    shard_members: tuple[Endpoint, ...] = ()

    def client(self) -> Client:
        login = dict(self.login)
        login["tls"] = uses_tls(login)
        return pymongo.MongoClient(
            list(self.hosts if self.replica_set else self.hosts[:1]),
            replicaSet=self.replica_set or None,
            directConnection=not self.replica_set,
            appname=APP_NAME,
            w="majority",
            datetime_conversion="DATETIME_AUTO",
            unicode_decode_error_handler="replace",
            connectTimeoutMS=CONNECT_SECONDS * 1000,
            serverSelectionTimeoutMS=CONNECT_SECONDS * 1000,
            socketTimeoutMS=SILENCE_SECONDS * 1000,
            **login,
        )


def build_of(home: Home) -> Build:
    return Build(home, "mongo-tools", "mongo-tools>=100.13,<101")


def install(home: Home, say: Say) -> None:
    if not build_of(home).is_installed:
        conda.install_build(build_of(home), lambda doing: say(f"installing the dump tools: {doing}"))


@contextmanager
def dumped(home: Home, place: NamespaceAddress, say: Say) -> Iterator[IO[bytes]]:
    """Run mongodump and yield its uncompressed archive. Read it to its end, where a failed dump raises.

    Without a namespace it dumps every database.
    """
    install(home, say)
    arguments = [f"--db={place.namespace}"] if place.namespace else []
    with _running(home, "mongodump", place, arguments) as tool:
        archive = io.BufferedReader(_Pipe(tool, tool.process.stdout), BUFFER_BYTES)
        yield archive
        if archive.read(1):
            raise ToolFailed("The dump was not read to its end.")


@dataclass(frozen=True)
class _Tool:
    name: str
    process: subprocess.Popen[bytes]
    log: IO[bytes]
    place: NamespaceAddress

    def await_success(self) -> None:
        try:
            status = self.process.wait(SILENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise self.stalled() from None
        if status:
            raise ToolFailed(f"{self.name} failed: {self._last_error() if status > 0 else 'it was killed'}.")

    def stalled(self) -> ToolFailed:
        return ToolFailed(f"{self.name} made no progress for {SILENCE_SECONDS} s.")

    def _last_error(self) -> str:
        self.log.seek(max(0, self.log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES))
        lines = [
            line.partition("\t")[2] or line for line in self.log.read().decode(errors="replace").split("\n")
        ]
        said = [line for line in lines if line.startswith(("Failed: ", "error ", "panic: "))] or lines
        words = next(filter(None, reversed(said)), "it gave no cause").removeprefix("Failed: ")
        for name, value in self.place.login:
            if name.lower().endswith("password"):
                words = words.replace(value, "***")
        # What follows is a document's values, or a page about every server.
        return re.split(r" dup key: |, current topology: ", words)[0][:400].rstrip(". ")


class _Pipe(io.RawIOBase):
    """Our end of a tool's standard output."""

    def __init__(self, tool: _Tool, end: IO[bytes] | None) -> None:
        assert end
        self.tool, self.end = tool, end
        os.set_blocking(end.fileno(), False)

    def readable(self) -> bool:
        return self.end.readable()

    def readinto(self, buffer: Any) -> int:
        poller = select.poll()
        poller.register(self.end, select.POLLIN)
        if not poller.poll(SILENCE_SECONDS * 1000):
            raise self.tool.stalled()
        if not (count := os.readv(self.end.fileno(), [buffer])):
            self.tool.await_success()
        return count

    def close(self) -> None:
        self.end.close()
        super().close()


@contextmanager
def _running(
    home: Home,
    name: str,
    place: NamespaceAddress,
    arguments: list[str],
) -> Iterator[_Tool]:
    # Files without a name, so that not even a killed job leaves a password behind.
    with tempfile.TemporaryFile(dir=home.private) as config, tempfile.TemporaryFile(dir=home.private) as log:
        # JSON is YAML.
        config.write(json.dumps(_configuration(place), ensure_ascii=False).encode())
        config.flush()
        program = build_of(home).link / "bin" / name
        with subprocess.Popen(
            [program, f"--config=/proc/self/fd/{config.fileno()}", "--archive", *arguments],
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            pass_fds=[config.fileno()],
            # Linux ties this to the calling thread, which stays inside this block.
            preexec_fn=partial(die_with_parent, os.getpid()),
        ) as process:
            try:
                yield _Tool(name, process, log, place)
            finally:
                process.kill()


def uses_tls(login: dict[str, Any]) -> bool:
    """Return whether a login uses TLS. Any TLS option turns it on, for the driver and the tools alike."""
    return login.get("tls", any(name.startswith("tls") for name in login))


def _configuration(place: NamespaceAddress) -> dict[str, str]:
    login = dict(place.login)
    options = {name: login.get(name) for name in ("authSource", "authMechanism")} | {
        "appName": APP_NAME,
        "replicaSet": place.replica_set,
        "directConnection": not place.replica_set and "true",
        "connectTimeoutMS": CONNECT_SECONDS * 1000,
        "serverSelectionTimeoutMS": CONNECT_SECONDS * 1000,
    }
    if uses_tls(login):
        options |= {"tls": "true", "tlsInsecure": any(map(login.get, LAX_TLS)) and "true"}
        options |= {name: login.get(name) for name in ("tlsCAFile", "tlsCertificateKeyFile")}
    user = f"{quote(login['username'], safe='')}@" if "username" in login else ""
    hosts = ",".join(place.hosts if place.replica_set else place.hosts[:1])
    query = urlencode({name: value for name, value in options.items() if value}, quote_via=quote)
    secrets = {"password": "password", "sslPEMKeyPassword": "tlsCertificateKeyFilePassword"}
    uri = f"mongodb://{user}{hosts}/?{query}"
    return {"uri": uri} | {key: login[name] for key, name in secrets.items() if name in login}
