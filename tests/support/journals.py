"""Applications whose every write can be counted afterwards: see applications/matrix/journal.py."""

import sys
from contextlib import ExitStack, contextmanager

from tests.support import driver_matrix
from tests.support.backups import data_of
from tests.support.waiting import until

PYTHON = {"python": [sys.executable, driver_matrix.SOURCES / "journal.py"]}


def with_node(folder):
    return PYTHON | {"node": [driver_matrix.build_node(folder), folder / "node" / "journal.js"]}


@contextmanager
def writing(uri, folder, commands=PYTHON, wrapper=()):
    """Yields a report by name. Each application has written before the block and after it."""

    def await_a_write():
        for report in reports.values():
            done = len(report.acknowledged("write"))
            until(lambda report=report, done=done: len(report.acknowledged("write")) > done + 1, timeout=90)

    with ExitStack() as stack:
        reports = {
            name: stack.enter_context(
                driver_matrix.running([*wrapper, *command, name], uri, folder / f"{name}.txt")
            )
            for name, command in commands.items()
        }
        await_a_write()
        yield reports
        await_a_write()


def stored(hosted):
    with data_of(hosted) as data:
        return {journal["_id"]: journal["numbers"] for journal in data.journals.find()}
