"""The URL that a PagerDuty V3 webhook subscription calls. Its signature takes the place of a login."""

from uuid import UUID

import msgspec
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from alerts.models import AlertChannel, ChannelKind
from alerts.services import pagerduty_events
from alerts.transports import pagerduty


@login_not_required
@csrf_exempt
@require_POST
def receive(request: HttpRequest, pk: UUID) -> HttpResponse:
    try:
        body = request.body
    except RequestDataTooBig:
        return _answer(413, "The request is too large.")
    channel = AlertChannel.objects.live().filter(pk=pk, kind=ChannelKind.PAGERDUTY).first()
    signatures = request.headers.get("X-PagerDuty-Signature", "")
    if not (channel and pagerduty.is_signed(body, signatures, channel.signing_secret)):
        return _answer(401, "The signature does not match. Give the channel this subscription's secret.")
    try:
        event = msgspec.json.decode(body, type=pagerduty_events.Payload).event
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        return _answer(400, f"This is not a PagerDuty V3 event: {error}")
    pagerduty_events.apply(channel, event)
    # Also for an incident that is not ours: PagerDuty turns off a subscription that keeps failing.
    return HttpResponse(status=204)


def _answer(status: int, text: str) -> HttpResponse:
    return HttpResponse(text, "text/plain; charset=utf-8", status)
