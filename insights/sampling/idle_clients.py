"""Makes idle clients cheap, in the one process that holds a client for every member."""

import pymongo.common

from insights.sampling.probe import TIMEOUT_SECONDS


def wake_less_often() -> None:
    """Make pymongo's threads wake less often.

    A client's two wake twice a second, which costs more than its samples do.
    pymongo has no option for this. A wait for a server is rounded up to the first figure, so that
    divides the sample's timeout. Sampling leaves no cursor open.
    """
    pymongo.common.MIN_HEARTBEAT_INTERVAL = TIMEOUT_SECONDS / 2
    pymongo.common.KILL_CURSOR_FREQUENCY = 60
