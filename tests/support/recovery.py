"""Stacks whose control plane is backed up and restored."""

from contextlib import ExitStack, contextmanager

from tests.fixtures.stack import BRISK
from tests.support.servers import postgresql
from tests.support.stack import Stack


@contextmanager
def stack_on(vendor, **env):
    with ExitStack() as servers:
        url = servers.enter_context(postgresql()).url if vendor == "postgresql" else ""
        yield servers.enter_context(Stack(BRISK | {"DATABASE_URL": url} | env))


def back_up(stack):
    stack.manage("backup", archive := stack.home / f"state-{len(list(stack.home.iterdir()))}.tar.gz")
    return archive
