"""Resumes a member's checkpoints if the job that paused them dies or hangs. The journal grows meanwhile."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from provisioning.drivers import checkpoints, guard
from provisioning.drivers.connections import Endpoint


@contextmanager
def standing_by(member: Endpoint, usual_seconds: float, silence: float) -> Iterator[Callable[[], None]]:
    """Resumes checkpoints when the block ends, this process dies, or it gives no sign for `silence` seconds.

    It yields the function that gives the sign.
    """
    with guard.standing_by(checkpoints.resume, member, usual_seconds, silence) as keepalive:
        keepalive()
        yield keepalive
