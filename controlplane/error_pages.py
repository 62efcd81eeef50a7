"""The answer to an error that no view has handled."""

import sys

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views import defaults

from controlplane.outages import outage_behind


def server_error(request: HttpRequest) -> HttpResponse:
    """Answers an unhandled error. That includes middleware's, where a page first needs SQL."""
    if not (outage := outage_behind(sys.exception())):
        return defaults.server_error(request)
    if request.path.startswith("/api/"):
        cause = {"code": outage.code, "detail": str(outage)}
        response: HttpResponse = JsonResponse(cause | {"errors": [cause | {"attr": None}]})
    else:
        # Without the request, whose user would have to be read from SQL.
        response = HttpResponse(render_to_string("503.html", {"cause": outage}))
    response.status_code = outage.status
    response["Retry-After"] = outage.retry_seconds
    return response
