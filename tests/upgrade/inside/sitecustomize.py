"""Runs first in every Python process of an upgrade test's home.

It records which source tree the process imports, whatever the packages are called. Before the upgrade
it also loads the release's hooks.
"""

import importlib
import json
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path


class ImportRecorder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        spec = None if path else PathFinder.find_spec(name)
        if not (spec and spec.origin):
            return
        tree = Path(spec.origin).resolve().parents[1]
        if (tree / "pyproject.toml").exists():
            with Path(os.environ["UPGRADE_TEST_FOLDER"], "imports.jsonl").open("a") as log:
                log.write(json.dumps({"pid": os.getpid(), "argv": sys.orig_argv, "tree": str(tree)}) + "\n")


sys.meta_path.insert(0, ImportRecorder)
if hooks := os.environ["UPGRADE_TEST_HOOKS"]:
    importlib.import_module(hooks).install()
