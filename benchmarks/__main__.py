"""Runs every benchmark, one after the other. Leave the machine otherwise idle."""

import subprocess
import sys

RUNS = [
    "change --beside manual election old-string",
    "change --megabytes 1024 --writers 16",
    "change --rounds 1 --megabytes 5120",
    "rollback",
    "cluster",
    "operations",
    "backups",
    "restore_in_place",
    "change_by_copy",
    "migration",
    "idle",
    "busy_web",
    "api_clients",
    "sampling",
    "charts",
    "command_line",
    "paging",
    "fleet",
    "campaign",
    "sandboxes",
    "costs",
    "heavy_use",
    "advice",
    "soak",
]

for run in RUNS:
    print(f"\n== python -m benchmarks.{run}", flush=True)
    subprocess.run([sys.executable, "-m", *f"benchmarks.{run}".split()], check=True)
