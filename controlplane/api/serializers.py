from collections.abc import Mapping
from copy import copy, deepcopy
from typing import Any, ClassVar

from rest_framework import serializers
from rest_framework.request import Request

_WITH_CHILDREN = (
    serializers.BaseSerializer,
    serializers.ListField,
    serializers.DictField,
    serializers.ManyRelatedField,
)


class StrictSerializer(serializers.Serializer):
    """Refuses unknown fields, so that a misspelt `dry_run` cannot start real work.

    For a model: `class X(StrictSerializer, ModelSerializer)`.
    """

    def to_internal_value(self, data: Any) -> Any:
        known = [name for name, field in self.fields.items() if not field.read_only]
        if isinstance(data, Mapping) and (unknown := [name for name in data if name not in known]):
            message = f"Unknown field. This request takes: {', '.join(known) or 'no fields'}."
            named = (name.encode(errors="replace").decode()[:80] for name in unknown[:20])
            raise serializers.ValidationError({name: [message] for name in named}, "unknown_field")
        return super().to_internal_value(data)


class RowSerializer(serializers.ModelSerializer):
    """A ModelSerializer that works out its fields once, which otherwise takes longer than reading a row."""

    _unbound: ClassVar[dict[type, dict[str, serializers.Field]]] = {}

    def get_fields(self) -> dict[str, serializers.Field]:
        if (fields := self._unbound.get(type(self))) is None:
            fields = self._unbound[type(self)] = super().get_fields()
        # Binding changes a field and its children. A deep copy constructs them anew, and is much slower.
        return {
            name: deepcopy(field) if isinstance(field, _WITH_CHILDREN) else copy(field)
            for name, field in fields.items()
        }


def valid(serializer: type[serializers.Serializer], data: Any, **options: Any) -> dict[str, Any]:
    given = serializer(data=data, **options)
    given.is_valid(raise_exception=True)
    return dict(given.validated_data)


def require_no_fields(request: Request) -> None:
    """Refuses any field in a DELETE's body or query, where an ignored `dry_run` would cost the data."""
    for given in (request.data, request.query_params):
        valid(StrictSerializer, given)
