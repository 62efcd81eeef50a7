"""Every API error is {"code", "detail", "errors": [{"code", "detail", "attr"}]}."""

from typing import Any

from django.conf import settings
from django.core.exceptions import PermissionDenied, RequestDataTooBig, SuspiciousOperation
from django.http import Http404
from drf_standardized_errors.formatter import ExceptionFormatter
from drf_standardized_errors.handler import ExceptionHandler
from drf_standardized_errors.types import ErrorResponse
from rest_framework import exceptions
from rest_framework.request import Request
from rest_framework.views import APIView

from controlplane.outages import outage_behind
from controlplane.refusals import Refusal


class TooLarge(exceptions.APIException):
    status_code = 413
    default_code = "body_too_large"
    default_detail = f"The request body is larger than {settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,} bytes."


class Handler(ExceptionHandler):
    def should_not_handle(self, exc: Exception) -> bool:
        """Leaves an outage to `error_pages`, which also handles those that middleware meets."""
        return bool(outage_behind(exc)) or super().should_not_handle(exc)

    def convert_known_exceptions(self, exc: Exception) -> Exception:
        if isinstance(exc, Http404):
            return exceptions.NotFound("Nothing with this id is visible to you.")
        if isinstance(exc, PermissionDenied):
            return exceptions.PermissionDenied(str(exc) or None)
        if isinstance(exc, RequestDataTooBig):
            return TooLarge()
        if isinstance(exc, SuspiciousOperation):
            return exceptions.ParseError(str(exc))
        if not isinstance(exc, Refusal):
            return super().convert_known_exceptions(exc)
        error = exceptions.APIException({exc.field: str(exc)} if exc.field else str(exc), exc.code)
        error.status_code = exc.status
        return error


class Formatter(ExceptionFormatter):
    def format_error_response(self, error_response: ErrorResponse) -> dict[str, Any]:
        errors = super().format_error_response(error_response)["errors"]
        first = errors[0]
        # DRF's own messages say "this field", so the summary has to name it.
        name_it = isinstance(self.exc, exceptions.ValidationError) and first["attr"] not in (
            None,
            "non_field_errors",
        )
        detail = f"{first['attr']}: {first['detail']}" if name_it else first["detail"]
        return {"code": first["code"], "detail": detail, "errors": errors}


class NoSuchRoute(APIView):
    authentication_classes = []
    permission_classes = []
    schema = None

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        raise exceptions.NotFound(
            "There is no such route. Routes end with a slash; /api/v1/docs/ lists them.", "no_such_route"
        )
