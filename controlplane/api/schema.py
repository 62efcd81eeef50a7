from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiResponse
from rest_framework import serializers


class ErrorCauseSerializer(serializers.Serializer):
    code = serializers.CharField(help_text="Stable; for programs.")
    detail = serializers.CharField(help_text="Names the cause; for people.")
    attr = serializers.CharField(allow_null=True, help_text="The request field at fault.")


class ErrorSerializer(serializers.Serializer):
    code = serializers.CharField(help_text="The code of the first cause.")
    detail = serializers.CharField()

    def get_fields(self) -> dict[str, serializers.Field]:
        # A declared field of this name would hide Serializer.errors.
        return super().get_fields() | {"errors": ErrorCauseSerializer(many=True)}


class Schema(AutoSchema):
    def _get_response_bodies(self, direction: Any = "response") -> dict[str, Any]:
        refused = OpenApiResponse(ErrorSerializer, "The request was refused.")
        away = OpenApiResponse(
            ErrorSerializer, "The metadata database is unreachable, or the disk is full. Try again."
        )
        return super()._get_response_bodies(direction) | {
            "4XX": self._get_response_for_code(refused, "4XX"),
            "503": self._get_response_for_code(away, "503"),
        }
