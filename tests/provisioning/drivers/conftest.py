from contextlib import ExitStack
from functools import cache

import pytest

from controlplane.home import Home
from tests.support.plain_set import PlainSet
from tests.support.programs import link_programs, shared_mongod


@pytest.fixture
def home_with_tools(tmp_path):
    link_programs(tmp_path, (), redis=False)
    return Home(tmp_path)


@pytest.fixture(scope="module")
def standalone():
    """`standalone(version)` has access control, and serves all of a module's tests."""
    options = ("--setParameter", "ttlMonitorSleepSecs=1")
    with ExitStack() as running:
        yield cache(
            lambda version: running.enter_context(
                PlainSet(shared_mongod(version), None, auth=True, options=options)
            )
        )
