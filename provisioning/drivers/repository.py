"""restic repositories in the backup store. A snapshot is one stream, encrypted and deduplicated."""

import fcntl
import json
import os
import re
import select
import signal
import subprocess
import tempfile
import termios
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from filelock import FileLock

from controlplane import backup_key, conda
from controlplane.builds import Build
from controlplane.home import Home
from controlplane.refusals import Refusal
from controlplane.supervisor import die_with_parent
from provisioning.drivers import store

STREAM = "data.tar.zst"
PIPE_BYTES = 2**20
NICENESS = 10
# Work that moves no byte for this long has stalled.
SILENCE_SECONDS = 300
# A prune has the repository to itself, and may rewrite much of it.
PRUNE_SECONDS = 24 * 3600
NO_REPOSITORY, LOCKED, WRONG_PASSWORD = 10, 11, 12
# What restic says of bytes that are wrong or gone, as opposed to a store that does not answer.
DAMAGE = re.compile(
    r"ciphertext verification failed|invalid data returned|wrong data returned|not found in (repo|index)"
    r"|no matching ID|(key|>) does not exist|no such file|file is too short|config or key .* is damaged"
)

Say = Callable[[str], None]


def build_of(home: Home) -> Build:
    return Build(home, "restic", "restic>=0.18,<0.19")


def install(home: Home, say: Say) -> None:
    if not build_of(home).is_installed:
        conda.install_build(build_of(home), lambda doing: say(f"installing restic: {doing}"))


@dataclass(frozen=True)
class Snapshot:
    id: str
    # What the repository did not have yet.
    added_bytes: int


@dataclass(frozen=True)
class _Restic:
    process: subprocess.Popen[bytes]
    log: IO[bytes]
    name: str

    def await_success(self) -> None:
        try:
            status = self.process.wait(SILENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise self.stalled() from None
        if status == NO_REPOSITORY:
            raise store.missing(self.name)
        if status == WRONG_PASSWORD:
            raise backup_key.wrong_key(self.name)
        if status and DAMAGE.search(self.last_error):
            raise Refusal(store.DAMAGED, f"{self.name} is damaged: {self.last_error}.")
        if status:
            raise OSError(f"restic failed: {self.last_error or 'it was killed'}")

    def stalled(self) -> OSError:
        return OSError(f"the backup store made no progress for {SILENCE_SECONDS} s: {self.last_error}")

    def await_ready(self, pipe: IO[bytes], event: int) -> None:
        poller = select.poll()
        poller.register(pipe, event)
        if not poller.poll(SILENCE_SECONDS * 1000):
            raise self.stalled()

    @property
    def lines(self) -> list[str]:
        size = os.fstat(self.log.fileno()).st_size
        return os.pread(self.log.fileno(), 2**16, max(0, size - 2**16)).decode(errors="replace").splitlines()

    @property
    def last_error(self) -> str:
        said = next(filter(str.strip, reversed(self.lines)), "")
        with suppress(ValueError, KeyError, TypeError):
            said = json.loads(said)["message"]
        # Customers read this, and the store's address is the operators' business.
        said = re.sub(r"\S*(://|/private/)\S*", "the store", said.removeprefix("Fatal: "))
        said = re.sub(r"\b(dial|read|write) tcp\b.*: ", "", said)
        return " ".join(said.split())[:300].rstrip(".")


class Intake:
    """A snapshot that is being written. It exists only once `commit` has returned."""

    def __init__(self, restic: _Restic) -> None:
        assert restic.process.stdin
        self._restic, self._pipe = restic, restic.process.stdin
        os.set_blocking(self._pipe.fileno(), False)

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            self._restic.await_ready(self._pipe, select.POLLOUT)
            try:
                rest = rest[os.write(self._pipe.fileno(), rest) :]
            except BrokenPipeError:
                self._restic.await_success()
                raise

    @property
    def is_drained(self) -> bool:
        return not any(fcntl.ioctl(self._pipe, termios.FIONREAD, bytes(4)))

    def commit(self) -> Snapshot:
        self._pipe.close()
        self._restic.await_success()
        summary = json.loads(next(line for line in self._restic.lines if '"snapshot_id"' in line))
        return Snapshot(summary["snapshot_id"], summary["data_added_packed"])


@dataclass(frozen=True)
class Repository:
    home: Home
    # In the store.
    folder: str
    say: Say = lambda doing: None

    @contextmanager
    def saving(self, tag: str, head: bytes) -> Iterator[Intake]:
        """Begins a snapshot with `head`. The block starts once restic reads, so it need not wait for it."""
        install(self.home, self.say)
        if not store.exists(f"{self.folder}/config"):
            self._create()
        # Test restores check what was stored, so restic need not unpack each part again as it writes it.
        options = [
            "--stdin",
            f"--stdin-filename={STREAM}",
            "--force",
            "--no-extra-verify",
            "--json",
            "--quiet",
        ]

        def feed(restic: _Restic) -> None:
            (intake := Intake(restic)).write(head)
            deadline = time.monotonic() + SILENCE_SECONDS
            while not intake.is_drained and restic.process.poll() is None:
                if time.monotonic() > deadline:
                    raise restic.stalled()
                time.sleep(0.01)

        with self._admitted(["backup", *options, f"--tag={tag}"], feed, stdin=subprocess.PIPE) as restic:
            if restic.process.poll():
                restic.await_success()
            yield Intake(restic)

    def load(self, snapshot: str) -> Iterator[bytes]:
        """Yields a snapshot's stream. restic authenticates each part before it gives it out."""
        install(self.home, self.say)
        if not store.exists(f"{self.folder}/config"):
            raise store.missing(self.folder)

        def await_output(restic: _Restic) -> None:
            assert restic.process.stdout
            restic.await_ready(restic.process.stdout, select.POLLIN)
            if not any(fcntl.ioctl(restic.process.stdout, termios.FIONREAD, bytes(4))):
                restic.process.wait(SILENCE_SECONDS)

        command = ["dump", snapshot, f"/{STREAM}", "--quiet"]
        with self._admitted(command, await_output, stdout=subprocess.PIPE) as restic:
            pipe = restic.process.stdout
            assert pipe
            while data := pipe.read(PIPE_BYTES):
                yield data
                restic.await_ready(pipe, select.POLLIN)
            restic.await_success()

    def forget(self, tags: Sequence[str]) -> bool:
        """Removes the tags' snapshots and the data that only they need. Returns False if it is in use."""
        if not store.exists(f"{self.folder}/config"):
            return True
        install(self.home, self.say)
        self._remove_stale_locks()
        chosen = [f"--tag={tag}" for tag in tags]
        with self._running(["forget", *chosen, "--unsafe-allow-remove-all", "--prune", "--quiet"]) as restic:
            if restic.process.wait(PRUNE_SECONDS) == LOCKED:
                return False
            restic.await_success()
        return True

    @property
    def snapshots(self) -> list[str]:
        return store.names_in(f"{self.folder}/snapshots")

    def _create(self) -> None:
        """Copies an empty repository. `restic init` takes two seconds, and would make a mistyped bucket."""
        template = self.home.private / f"repository-{backup_key.fingerprint(backup_key.read(self.home))}"
        with FileLock(self.home.run / "repository.lock", timeout=SILENCE_SECONDS):
            if not template.exists():
                with tempfile.TemporaryDirectory(dir=self.home.private) as draft:
                    with self._running(["init", "--quiet"], f"{draft}/new") as restic:
                        restic.await_success()
                    Path(draft, "new").rename(template)
        for path in (*template.glob("keys/*"), template / "config"):
            store.put(f"{self.folder}/{path.relative_to(template)}", path.read_bytes())

    def _remove_stale_locks(self) -> None:
        """Removes the locks of killed processes. restic leaves those of running ones."""
        if store.names_in(f"{self.folder}/locks"):
            with self._running(["unlock", "--quiet"]) as restic:
                restic.await_success()

    @contextmanager
    def _admitted(
        self, arguments: list[str], await_start: Callable[[_Restic], None], **pipes: int
    ) -> Iterator[_Restic]:
        """Runs restic, again and again while a prune has locked the repository."""
        while True:
            with self._running(arguments, **pipes) as restic:  # type: ignore[arg-type]
                await_start(restic)
                if restic.process.poll() != LOCKED:
                    yield restic
                    return
            self.say("older backups are being removed from the store")
            self._remove_stale_locks()
            time.sleep(1)

    @contextmanager
    def _running(self, arguments: list[str], location: str = "", **pipes: Any) -> Iterator[_Restic]:
        env = {name: value for name, value in os.environ.items() if not name.startswith("RESTIC_")}
        # The stream is compressed already.
        env |= {"RESTIC_COMPRESSION": "off"}
        env |= {"RESTIC_PASSWORD_FILE": str(self.home.backup_key), "TMPDIR": str(self.home.private)}
        env |= {"RESTIC_REPOSITORY": location} if location else store.restic_environment(self.folder)
        with (
            tempfile.TemporaryFile(dir=self.home.private) as log,
            subprocess.Popen(
                # Repositories share the template's id, by which restic would tell their caches apart.
                [build_of(self.home).link / "bin" / "restic", "--no-cache", *arguments],
                bufsize=0,
                pipesize=PIPE_BYTES,
                env=env,
                # Linux ties this to the calling thread, which stays inside this block.
                preexec_fn=partial(_in_background, os.getpid(), may_tidy=arguments[0] == "forget"),
                **_streams(log) | pipes,
            ) as process,
        ):
            try:
                yield _Restic(process, log, self.folder)
            finally:
                # Before its input is closed, which it would take for the end of the stream.
                process.kill()


def _streams(log: IO[bytes]) -> dict[str, Any]:
    return {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}


def _in_background(parent: int, may_tidy: bool) -> None:
    # A killed prune leaves a lock that other hosts honour for 30 minutes.
    die_with_parent(parent, signal.SIGTERM if may_tidy else signal.SIGKILL)
    os.nice(NICENESS)
