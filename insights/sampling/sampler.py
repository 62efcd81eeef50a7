"""Runs every member's probe on a thread of its own, so that one that hangs delays no other."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from uuid import UUID

from django.utils import timezone

from insights.sampling.probe import Probe
from insights.sampling.samples import Result, Target
from provisioning.drivers.connections import Endpoint

logger = logging.getLogger(__name__)

# A thread is started only when all others are busy, and a member keeps at most two busy.
MAX_THREADS = 2000
# How long a finished sample waits for others to share its SQL transaction.
LINGER_SECONDS = 0.2


class Sampler:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="probe")
        self._probes: dict[UUID, Probe] = {}
        self._results: queue.SimpleQueue[Result] = queue.SimpleQueue()
        self._running: set[Hashable] = set()
        self._lock = threading.Condition()

    def begin_round(self, targets: Sequence[Target]) -> None:
        """Start sampling the targets and return at once.

        A member whose last sample still runs is left out.
        """
        at = timezone.now()
        probes = {target.member_id: self._probes.get(target.member_id) or Probe() for target in targets}
        self._probes = probes
        silent = {target.address for target in targets if _failed_last(probes[target.member_id])}
        for target in targets:
            probe = probes[target.member_id]
            self._start(target.member_id, self._sample, probe, target, at, _witnesses(target, silent))

    def next_batch(self, timeout: float | None = None) -> list[Result]:
        """Wait for a result, and return it with those that follow closely. Raises `queue.Empty`."""
        batch = [self._results.get(timeout=timeout)]
        time.sleep(LINGER_SECONDS)
        return batch + self.finished()

    def finished(self) -> list[Result]:
        return [self._results.get() for _ in range(self._results.qsize())]

    def wait_until_idle(self, timeout: float | None = None) -> bool:
        with self._lock:
            return self._lock.wait_for(lambda: not self._running, timeout)

    def close(self) -> None:
        self.wait_until_idle()
        self._pool.shutdown()

    def _sample(self, probe: Probe, target: Target, at: datetime, witnesses: Sequence[Endpoint]) -> None:
        self._results.put(probe.sample(target, at, witnesses))
        if probe.survey_is_due:
            self._start((target.member_id, "survey"), self._survey, probe, target)

    def _survey(self, probe: Probe, target: Target) -> None:
        if sizes := probe.survey(target):
            self._results.put(sizes)

    def _start(self, key: Hashable, work: Callable[..., None], *arguments: object) -> None:
        with self._lock:
            if key not in self._running:
                self._pool.submit(self._run, key, work, *arguments)
                self._running.add(key)

    def _run(self, key: Hashable, work: Callable[..., None], *arguments: object) -> None:
        try:
            work(*arguments)
        except Exception:
            logger.exception("Sampling failed")
        finally:
            with self._lock:
                self._running.discard(key)
                self._lock.notify_all()


def _failed_last(probe: Probe) -> bool:
    return bool(probe.last and probe.last.trouble)


def _witnesses(target: Target, silent: set[str]) -> list[Endpoint]:
    """Return the members to ask about a silent one.

    A managed one is sampled on its own host, and needs none.
    """
    if target.deployment.managed:
        return []
    return [
        replace(target.endpoint, address=address)
        for address, conf in target.deployment.confs.items()
        if address != target.address and address not in silent and not conf.arbiter
    ]
