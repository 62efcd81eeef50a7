from collections.abc import Mapping
from typing import Any

from rest_framework import serializers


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
