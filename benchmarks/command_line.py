"""How long `changeoverctl` takes to start.

Timed is the whole process, as a shell would wait for it: `--help`, and `list` against a real `changeover up`
with no databases. An empty Python program shows what any start costs. Bytecode is cached, as pip leaves it.
"""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.report import spread, verdict
from tests.support.stack import Stack

PROGRAM = Path(sys.executable).with_name("changeoverctl")
TARGET_SECONDS = 0.3
ROUNDS = 30


def timed(command, env):
    """Seconds on the clock, and of CPU. A busy machine stretches mostly the first."""
    began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, env=env, check=True, capture_output=True)
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main():
    with Stack(versions=[]) as stack:
        token = stack.manage("token", stack.login[0])
        env = os.environ | {"CHANGEOVER_URL": stack.url, "CHANGEOVER_TOKEN": token}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        stack.await_health()
        commands = {
            "python": [sys.executable, "-c", ""],
            "--help": [PROGRAM, "--help"],
            "list": [PROGRAM, "list"],
        }
        # The first round warms the caches.
        rounds = [{name: timed(words, env) for name, words in commands.items()} for _ in range(ROUNDS + 1)][
            1:
        ]
    for name in commands:
        clock, cpu = zip(*(times[name] for times in rounds), strict=True)
        print(f"{name:8} {spread(clock, 3)} s, CPU {spread(cpu, 3)} s")
    verdict("Start, request and output of `list`", median(r["list"][0] for r in rounds), TARGET_SECONDS, " s")


if __name__ == "__main__":
    main()
