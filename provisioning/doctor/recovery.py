"""Checks that this installation could be recovered from its store."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from controlplane.instance_lock import control_plane
from controlplane.times.moments import shown
from provisioning.backups import locations
from provisioning.doctor.findings import Caution, Fault, Findings
from provisioning.doctor.services import NOT_HERE
from provisioning.recovery import archives, kept_key, upload_status, uploads

LATE = uploads.AT_LEAST_EVERY + timedelta(minutes=15)


def backup_key() -> Findings:
    if settings.IS_AGENT:
        yield NOT_HERE
    elif kept_key.is_unkept():
        yield Caution(
            "Do you keep the backup key elsewhere? Without it no backup can be read.", kept_key.ADVICE
        )


def archive() -> Findings:
    if settings.IS_AGENT:
        yield NOT_HERE
        return
    if (status := upload_status.read()).failing_since:
        yield Fault(status.error, "Fix the backup store. `changeover backup --to-store` tries at once.")
        return
    with locations.refusing("Cannot list the control plane's archives"):
        newest = archives.own()[-1:]
    if newest and timezone.now() - newest[0].taken_at < LATE:
        return
    what = f"is from {shown(newest[0].taken_at)}" if newest else "is missing"
    if control_plane(settings.HOME) and status.began_at:
        yield Fault(
            f"The control plane's newest archive in the backup store {what}.",
            "Run `changeover backup --to-store`.",
        )
    else:
        yield Caution(
            f"The control plane's newest archive in the backup store {what}.", "`changeover up` writes one."
        )
