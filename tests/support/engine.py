"""Runs operations in the test's own process."""

from datetime import timedelta

import time_machine
from django.utils import timezone

from provisioning.engine import runner

HERE = ["operations"]


def advanced(operation, queues=HERE):
    runner.advance(operation.pk, queues)
    operation.refresh_from_db()
    return operation


def fail(error):
    raise error


def later(seconds):
    return time_machine.travel(timezone.now() + timedelta(seconds=seconds))
