"""Files as HTTP responses, for the pages and the API: a backup's archive, and the authorities."""

from django.http import HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from controlplane.accounts.models import User
from controlplane.turns import DOWNLOAD, take_turn
from provisioning.models import Backup
from provisioning.rules.tls import CA_FILE
from provisioning.services import backups
from provisioning.workflows import certificates


def download_response(user: User, backup: Backup) -> StreamingHttpResponse:
    take_turn(backup.database.team_id, DOWNLOAD)
    parts = backups.download(user, backup)
    assert backup.download
    name = f"{backup.database.namespace}-{backup.consistent_at:%Y%m%dT%H%M%SZ}.archive.gz"
    headers = {
        # With the length, a client knows when a damaged part has cut the download short.
        "Content-Length": backup.download["bytes"],
        "Content-Disposition": content_disposition_header(True, name),
        "Cache-Control": "no-store",
    }
    return StreamingHttpResponse(parts, content_type="application/gzip", headers=headers)


def authorities_file() -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, CA_FILE), "Cache-Control": "no-store"}
    return HttpResponse(certificates.bundle(), content_type="application/x-pem-file", headers=headers)
