"""Tells a worker that runs with `crash_points` where to die."""

import json
from contextlib import contextmanager


@contextmanager
def killed_at(stack, moments, every_member=False):
    """Yields a set that afterwards holds the steps in which the worker died."""
    steps, plan = set(), stack.home / "crash-plan.json"
    plan.write_text(json.dumps({"moments": moments, "every_member": every_member}))
    try:
        yield steps
    finally:
        plan.unlink()
    steps.update(line.split()[1] for line in (stack.home / "crashes.txt").read_text().splitlines())
