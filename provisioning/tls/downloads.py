"""The CA certificates as an HTTP response, for the pages and the API."""

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from provisioning.domain.tls import CA_FILE
from provisioning.runtime import certificates


def ca_file_response() -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, CA_FILE), "Cache-Control": "no-store"}
    return HttpResponse(certificates.bundle(), content_type="application/x-pem-file", headers=headers)
