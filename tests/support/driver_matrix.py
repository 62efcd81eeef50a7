"""One small application for each real driver.

Each connects to MONGODB_URI under its own name, and works in rounds on the collections NAME_orders,
NAME_ledger and NAME_stock. It retries nothing itself. After each call it prints `TIME KIND ROUND ok VALUE`
or `TIME KIND ROUND error TEXT`, and rests for 20 ms.
"""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from tests.support.programs import npm_install

SOURCES = Path(__file__).parent / "applications" / "matrix"
DEBIAN_GO = {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "CGO_ENABLED": "0"}


@dataclass(frozen=True)
class Call:
    at: float
    kind: str
    round: int
    is_ok: bool
    text: str


@dataclass(frozen=True)
class Report:
    path: Path

    @property
    def calls(self):
        calls = []
        # The last line may be half written.
        for line in self.path.read_text().split("\n")[:-1]:
            at, kind, number, outcome, text = line.split(" ", 4)
            calls.append(Call(float(at), kind, int(number), outcome == "ok", text))
        return calls

    @property
    def errors(self):
        return [(call.kind, call.text) for call in self.calls if not call.is_ok]

    def longest_gap(self, of_stream=False):
        """Between two calls that succeeded. A wait for the change stream's next event counts apart."""
        pairs = pairwise(call for call in self.calls if call.is_ok)
        return max((b.at - a.at for a, b in pairs if (b.kind == "stream") == of_stream), default=0)

    def acknowledged(self, kind):
        """The value that each successful call of this kind returned, by its round."""
        return {call.round: int(call.text) for call in self.calls if call.is_ok and call.kind == kind}


def build_node(folder):
    """Installs the Node applications in `folder`/node, and returns the program that runs them."""
    return npm_install(SOURCES / "node", folder / "node")


def build(folder):
    """Returns each application's command, by its name."""
    node = build_node(folder)
    _run(["go", "build", "-o", "shop-go", SOURCES / "shop.go"], folder, DEBIAN_GO)
    flags = _run(["pkg-config", "--cflags", "--libs", "libmongoc-1.0"], folder).split()
    _run(["gcc", "-o", "shop-c", SOURCES / "shop.c", *flags], folder)
    php = ["php", "-d", "display_errors=stderr", SOURCES / "shop.php"]
    return {
        "python": [sys.executable, SOURCES / "shop.py"],
        "node": [node, folder / "node" / "shop.js"],
        "go": [folder / "shop-go"],
        "c": [folder / "shop-c"],
        "php": [*php, "php"],
        "patient_php": [*php, "patient_php", '{"serverSelectionTryOnce": false}'],
    }


def _run(command, folder, env=None):
    env = os.environ | (env or {})
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def running(command, uri, path):
    env = os.environ | {"MONGODB_URI": uri}
    with path.open("w") as output, subprocess.Popen(command, env=env, stdout=output) as process:
        try:
            yield Report(path)
        finally:
            process.kill()
