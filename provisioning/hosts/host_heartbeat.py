"""This host's heartbeat. A task sends it, which tests the worker, Redis and the metadata database."""

import logging
import os
import signal
import threading
import time

from django.conf import settings
from django.db import connection, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from controlplane import workers
from controlplane.accounts.events import record_event
from controlplane.instance_lock import control_plane
from provisioning.domain.text import listed
from provisioning.drivers.mongod import running_in
from provisioning.hosts import inventory
from provisioning.models import Host

logger = logging.getLogger(__name__)

REPORTS_BEFORE_SILENCE = 4
NO_TICK_SECONDS = 120


class HostHeartbeat:
    def __init__(self) -> None:
        self._heard_at = time.monotonic()
        self._reported_at: float | None = None
        self._migrations: int | None = None

    def report(self) -> None:
        """Records that this host is alive. It is called at every tick, and writes at few of them."""
        now = self._heard_at = time.monotonic()
        period = settings.HOST_SILENT_SECONDS / REPORTS_BEFORE_SILENCE
        if self._reported_at is not None and now - self._reported_at < period:
            return
        row = Host.objects.filter(pk=settings.HOST_ID)
        is_known = row.filter(written_off_at=None).update(seen_at=timezone.now()) or _readmit_host()
        if settings.IS_AGENT:
            self._stop_if_outdated(bool(is_known))
        self._reported_at = now

    def _stop_if_outdated(self, is_known: bool) -> None:
        migrations = MigrationRecorder(connection).migration_qs.count()
        if not is_known:
            _stop_agent("An operator has removed this host. `changeover down` stops any servers left here.")
        elif Host.objects.filter(pk=settings.HOST_ID, keys_digest="").exists():
            _stop_agent("The encryption key has changed. Start the agent with --keys.")
        elif self._migrations is None:
            self._migrations = migrations
            logger.info("The agent is ready.")
        elif self._migrations != migrations:
            _stop_agent("The control plane has been upgraded. Install the same release here.")

    def start_agent_ticks(self) -> None:
        """Starts the thread that stands in for beat, and that ends the worker if no tick arrives."""
        threading.Thread(target=self._tick, name="ticks", daemon=True).start()

    def _tick(self) -> None:
        workers.send_host_ticks(until=lambda: time.monotonic() - self._heard_at >= NO_TICK_SECONDS)
        # After a partition, a connection can look open and deliver nothing. The supervisor starts it anew.
        logger.error("No message has arrived from Redis for %s s.", NO_TICK_SECONDS)
        os._exit(1)


def _stop_agent(reason: str) -> None:
    logger.warning("%s The agent stops.", reason)
    if supervisor := control_plane(settings.HOME):
        supervisor.send(signal.SIGTERM)


@transaction.atomic
def _readmit_host() -> bool:
    """Readmits a decommissioned host. Members replaced meanwhile are stopped, and their files are kept."""
    if not (host := Host.objects.select_for_update(no_key=True).filter(pk=settings.HOST_ID).first()):
        return False
    replaced, running = inventory.unknown_member_folders(), running_in(settings.HOME)
    for name in running.keys() & replaced:
        running[name].send(signal.SIGTERM)
    host.written_off_at, host.seen_at = None, timezone.now()
    host.save(update_fields=["written_off_at", "seen_at"])
    message = f"The host {host}, which was decommissioned, is sending heartbeats again. It is still draining."
    if replaced:
        message += f" Replaced members left files in {settings.HOME.members}: {listed(replaced)}."
    record_event(host, "host.returned", message)
    return True
