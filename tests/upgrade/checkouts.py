"""A release's source, from this repository's history."""

import shutil
import subprocess

import pytest
from filelock import FileLock

from tests.support.programs import CACHE
from tests.support.stack import CHECKOUT


def source_of(commit):
    """Unpacked once for all test runs of one user."""
    found = subprocess.run(
        ["git", "rev-parse", "--verify", f"{commit}^{{commit}}"], cwd=CHECKOUT, capture_output=True, text=True
    )
    if found.returncode:
        pytest.fail(
            f"The upgrade tests run the release {commit}, which is not in the history of {CHECKOUT}. "
            f"In a shallow clone, run `git fetch --unshallow`. Git says: {found.stderr.strip()}",
            pytrace=False,
        )
    tree = CACHE.root / "releases" / found.stdout.strip()
    tree.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(tree.with_suffix(".lock")):
        if not tree.exists():
            archive = subprocess.check_output(["git", "archive", commit], cwd=CHECKOUT)
            shutil.rmtree(partial := tree.with_suffix(".partial"), ignore_errors=True)
            partial.mkdir()
            subprocess.run(["tar", "-x"], input=archive, cwd=partial, check=True)
            partial.rename(tree)
    return tree
