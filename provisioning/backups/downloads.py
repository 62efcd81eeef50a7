"""Serves a backup's archive as an HTTP response, for the pages and the API."""

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from controlplane.accounts.models import User
from controlplane.pool import DOWNLOAD, take_slot
from provisioning.backups import services
from provisioning.models import Backup


def download_response(user: User, backup: Backup) -> StreamingHttpResponse:
    take_slot(backup.database.team_id, DOWNLOAD)
    parts = services.download(user, backup)
    assert backup.download
    name = f"{backup.database.namespace}-{backup.consistent_at:%Y%m%dT%H%M%SZ}.archive.gz"
    headers = {
        # With the length, a client knows when a damaged part has cut the download short.
        "Content-Length": backup.download["bytes"],
        "Content-Disposition": content_disposition_header(True, name),
        "Cache-Control": "no-store",
    }
    return StreamingHttpResponse(parts, content_type="application/gzip", headers=headers)
