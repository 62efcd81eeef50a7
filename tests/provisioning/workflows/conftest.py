from contextlib import ExitStack

import pytest

from tests.support.databases import Hosted, timeline


@pytest.fixture
def host(stack):
    """Creates databases in the shared stack, and deletes them afterwards."""
    made = []
    with ExitStack() as cleanup:

        def create(*args, **fields):
            made.append(cleanup.enter_context(Hosted.create(stack, *args, **fields)))
            return made[-1]

        yield create
        # pytest shows this only for a test that failed.
        print(*(timeline(operation) for hosted in made for operation in hosted.operations[::-1]), sep="\n")
        print(stack.tail())
