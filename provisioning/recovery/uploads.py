"""Has the control plane back itself up to the store: soon after a change that matters, and hourly.

Every such change records an event, so one query tells whether an archive is due.
"""

import logging
import subprocess
from datetime import datetime, timedelta

import msgspec
from django.conf import settings
from django.db.models import Count, Max, Q
from django.utils import timezone

from controlplane import backup_key, process_commands
from controlplane.accounts.models import Event
from controlplane.refusals import Refusal
from provisioning.backups import key, locations
from provisioning.models import OperationKind
from provisioning.recovery import archives, upload_status
from provisioning.recovery.upload_status import Status

logger = logging.getLogger(__name__)

TICK_SECONDS = 15
AT_LEAST_EVERY = timedelta(hours=1)
# An event can be committed after a later one, or come from a host whose clock is behind.
OVERLAP = timedelta(minutes=5)
# A larger archive is written by another process, which holds up no operation and gives its memory back.
# One of 5,000 databases (51,000 rows in SQLite) takes 1.2 s of CPU and 3.3 MB.
MOST_ROWS_IN_WORKER = 20_000
LONGEST_SECONDS = 3600
# They come all day in a large fleet. The store has what they say of backups, and the rest is found again.
ROUTINE = (
    Q(kind__startswith="alert.")
    | Q(kind__in=("backup.taken", "backup.hole", "backup.downloaded", "deployment.election"))
    | Q(kind__in=("member.restarted", "member.killed", "limit.stopped", "heroku.signed_on"))
    | Q(
        data__has_key="operation_kind",
        data__operation_kind__in=(OperationKind.BACKUP, OperationKind.DRILL, OperationKind.PREPARE_DOWNLOAD),
    )
)


def _changes_around(moment: datetime) -> str:
    """Returns a text that changes with each event that matters, and with the store and the key."""
    events = Event.objects.filter(created_at__gt=moment - OVERLAP).exclude(ROUTINE)
    summary = events.aggregate(count=Count("pk"), last=Max("created_at"))
    place = f"{locations.bucket()}/{backup_key.fingerprint(backup_key.read(settings.HOME))}"
    return f"{place} {summary['count']} {summary['last']}"


def is_due(last: Status) -> bool:
    if not last.began_at or not timedelta() <= timezone.now() - last.began_at < AT_LEAST_EVERY:
        return True
    return bool(last.failing_since) or _changes_around(last.began_at) != last.covers


def upload_now() -> Status:
    with locations.refusing("Cannot store the control plane's archive"):
        secret, began_at = key.ensure(), timezone.now()
        # First, so that a change during the upload makes another one due.
        covers = _changes_around(began_at)
        manifest = archives.upload(secret)
    upload_status.write(new := Status(began_at, covers, manifest.rows))
    return new


def upload_if_due() -> None:
    if not is_due(last := upload_status.read()):
        return
    try:
        # Without a count, the events stand for the size of SQL.
        if (last.rows or Event.objects.count()) <= MOST_ROWS_IN_WORKER:
            upload_now()
        else:
            _upload_in_own_process()
    except Refusal as refusal:
        if last.error != str(refusal):
            logger.error("%s", refusal)
        upload_status.write(
            msgspec.structs.replace(
                last, failing_since=last.failing_since or timezone.now(), error=str(refusal)
            )
        )


def _upload_in_own_process() -> None:
    command = [*process_commands.CHANGEOVER, "backup", "--to-store"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=LONGEST_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Refusal("upload_failed", f"Cannot store the control plane's archive: {error}") from None
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2].removeprefix("changeover: ")
        raise Refusal(
            "upload_failed", cause or "The process that stores the control plane's archive was killed."
        )
