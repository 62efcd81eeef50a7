"""Helpers for API routes that start an operation. A repeated Idempotency-Key gets the same operation."""

import hashlib
import json
from collections.abc import Callable
from typing import Any, cast

from django.http import QueryDict
from django.urls import reverse
from django.utils.crypto import salted_hmac
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer

from controlplane.accounts.models import User
from controlplane.api.serializers import valid
from controlplane.refusals import Refusal
from provisioning.models import Operation
from provisioning.runtime.operations import DryRun, Requester
from provisioning.web.requests import PricedSerializer
from provisioning.web.responses import OperationSerializer

MAX_KEY_LENGTH = 255
# Part of stored digests, so it never changes.
SALT = "provisioning.api.starting"
KEY = OpenApiParameter(
    "Idempotency-Key", location="header", description="The same request with the same key starts nothing new."
)


class CostSerializer(serializers.Serializer):
    monthly_change = serializers.DecimalField(12, 2, help_text="In dollars. Negative if the bill falls.")
    detail = serializers.CharField()


class QuoteSerializer(serializers.Serializer):
    title = serializers.CharField()
    cost = CostSerializer()


def starts_work(request: type[Serializer] | None = None, **responses: Any) -> Callable:
    others = {int(name.removeprefix("or_")): value for name, value in responses.items()}
    return extend_schema(request=request, responses={202: OperationSerializer} | others, parameters=[KEY])


def validated(request: Request, serializer: type[Serializer]) -> dict[str, Any]:
    # An empty body arrives as a form, in which a missing boolean would count as false.
    return valid(serializer, {} if isinstance(request.data, QueryDict) else request.data)


def accepted(operation: Operation) -> Response:
    location = reverse("api:operation-detail", args=[operation.pk])
    return Response(OperationSerializer(operation).data, 202, headers={"Location": location})


def start(request: Request, work: Callable[[Requester], Operation]) -> Response:
    return accepted(requester_of(request).once(work))


def start_or_quote(
    request: Request, takes: type[PricedSerializer], work: Callable[..., Operation]
) -> Response:
    """Starts an operation that changes the bill, or returns its cost for a dry run.

    `work` gets the requester and the fields. A dry run is refused wherever the real request would be.
    """
    given = validated(request, takes)
    if not given.pop("dry_run"):
        return start(request, lambda by: work(by, **given))
    try:
        work(Requester(cast(User, request.user), dry_run=True), **given)
    except DryRun as accepted_request:
        return Response(QuoteSerializer(accepted_request).data)
    raise AssertionError("The work did not end in operations.enqueue.")


def requester_of(request: Request) -> Requester:
    key = request.headers.get("Idempotency-Key", "").strip()
    if len(key) > MAX_KEY_LENGTH or not key.isprintable():
        cause = f"An Idempotency-Key has at most {MAX_KEY_LENGTH} printable characters."
        raise Refusal("invalid_idempotency_key", cause)
    path = request.get_full_path() if "db" in request.query_params else request.path
    content = json.dumps([request.method, path, request.data], sort_keys=True)
    # A stored digest must not help to guess a URI's password. Other requests keep their plain digests.
    is_secret = isinstance(request.data, dict) and "uri" in request.data
    digest = salted_hmac(SALT, content, algorithm="sha256") if is_secret else hashlib.sha256(content.encode())
    return Requester(cast(User, request.user), key, digest.hexdigest())
