"""What a step is given."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.utils import timezone

from provisioning.engine.leases import Lease, LeaseLost
from provisioning.models import Operation, Step, StepState

REQUESTS = ("pause_requested", "cancel_requested")


class Run:
    def __init__(self, lease: Lease, operation: Operation) -> None:
        self.lease = lease
        self.operation = operation
        self._entered_at = time.monotonic()
        self.line = operation.steps.filter(state=StepState.RUNNING).last()

    @property
    def memory(self) -> dict[str, Any]:
        """JSON that outlasts the step. It is stored with the outcome, and by `fenced`."""
        return self.operation.memory

    @property
    def waited(self) -> float:
        """Seconds that this worker has spent on the present step."""
        return time.monotonic() - self._entered_at

    def enter_step(self) -> None:
        self._entered_at = time.monotonic()

    def read_requests(self) -> None:
        requests = self.lease.row.values_list(*REQUESTS).first()
        if not requests:
            raise LeaseLost
        self.operation.pause_requested, self.operation.cancel_requested = requests

    @contextmanager
    def fenced(self) -> Iterator[None]:
        """A transaction that commits only while the lease is held. Make no network call inside."""
        with transaction.atomic():
            self.lease.renew()
            self.read_requests()
            yield
            self.lease.row.update(memory=self.memory)

    def begin(self, name: str, title: str, member: str = "") -> None:
        """Starts a line of the timeline, unless it is the open one."""
        if self.line and self.line.title == title:
            return
        with self.fenced():
            self.end()
            self.line = Step.objects.create(operation=self.operation, name=name, title=title, member=member)

    def note(self, name: str, detail: str) -> None:
        """On the last line of that name, which may have ended."""
        with self.fenced():
            last = self.operation.steps.filter(name=name).order_by("-pk").values("pk")[:1]
            Step.objects.filter(pk__in=last).update(detail=detail)

    def end(self, detail: str = "", failed: bool = False) -> None:
        if not self.line:
            return
        state = StepState.FAILED if failed else StepState.DONE
        with self.fenced():
            changes = {"state": state, "finished_at": timezone.now()} | ({"detail": detail} if detail else {})
            Step.objects.filter(pk=self.line.pk).update(**changes)
        self.line = None
