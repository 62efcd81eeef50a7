"""Files as HTTP responses, for the pages and the API: a backup's archive, and the authorities."""

import threading

from django.http import HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from controlplane.accounts.models import User
from controlplane.refusals import Busy
from provisioning.models import Backup
from provisioning.rules.tls import CA_FILE
from provisioning.services import backups
from provisioning.workflows import certificates

# Each holds one of the web server's threads for as long as its client takes.
AT_ONCE = 3
_places = threading.BoundedSemaphore(AT_ONCE)


class _Download(StreamingHttpResponse):
    def close(self) -> None:
        if not self.closed:
            _places.release()
        super().close()


def download_response(user: User, backup: Backup) -> StreamingHttpResponse:
    if not _places.acquire(blocking=False):
        raise Busy("too_many_downloads", f"{AT_ONCE} downloads are under way. Try again in a few minutes.")
    try:
        return _response(user, backup)
    except BaseException:
        _places.release()
        raise


def _response(user: User, backup: Backup) -> _Download:
    parts = backups.download(user, backup)
    assert backup.download
    name = f"{backup.database.namespace}-{backup.consistent_at:%Y%m%dT%H%M%SZ}.archive.gz"
    headers = {
        # With the length, a client knows when a damaged part has cut the download short.
        "Content-Length": backup.download["bytes"],
        "Content-Disposition": content_disposition_header(True, name),
        "Cache-Control": "no-store",
    }
    return _Download(parts, content_type="application/gzip", headers=headers)


def authorities_file() -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, CA_FILE), "Cache-Control": "no-store"}
    return HttpResponse(certificates.bundle(), content_type="application/x-pem-file", headers=headers)
