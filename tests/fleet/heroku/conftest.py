from datetime import UTC, datetime, timedelta

import pytest

from fleet import tasks


@pytest.fixture
def wait(time_machine):
    """The clock stands still. `wait(seconds)` moves it, and lets a worker do what is then due."""
    time_machine.move_to(datetime(2027, 1, 4, 12, tzinfo=UTC), tick=False)

    def shift(seconds=0):
        time_machine.shift(timedelta(seconds=seconds))
        tasks.tend_heroku()

    return shift
