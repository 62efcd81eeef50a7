"""Runs each release's own code, taken from git, to make a home, and opens that with the present code.

- The release's control plane is stopped as by Ctrl-C, and the code is replaced under the jobs that still run.
  Members keep running. Both sides are driven through the command, the API, the pages and the servers, and
  every Python process records which source it imported.
- A release is one line in `releases`: its commit, the module of hooks that runs inside it, and the steps at
  which its operations are held. It can reuse an earlier release's hooks and holds while their names fit. A
  test fails if it has a kind of operation that no case leaves unfinished.
- A release runs with the present environment's packages, so one that only a release imports has to stay among
  the development dependencies.
- Each case holds one step of its workflow, and not every step. Agents and S3 are not part of it.
"""

import pytest

pytest.register_assert_rewrite("tests.upgrade.cases", "tests.upgrade.installation")
