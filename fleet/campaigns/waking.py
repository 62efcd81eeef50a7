"""Messages that make a worker look sooner. Without them, the minute's round finds whatever is due."""

from functools import partial

from django.db import transaction

from provisioning.engine import dispatch

# Notices have threads of their own in the alerts worker, so that on-call's deliveries never wait for one.
SENDERS = 2


def wake_round() -> None:
    dispatch.send("tend_campaigns", "operations", of_app="fleet")


def wake_campaigns(after: float = 0) -> None:
    _send("advance_campaigns", "operations", after)


def wake_senders() -> None:
    for _ in range(SENDERS):
        _send("send_notices", "deliveries")


def _send(task: str, queue: str, after: float = 0) -> None:
    transaction.on_commit(partial(dispatch.send, task, queue, after=after, of_app="fleet"))
