"""The fields of the API for a time and for a length of time."""

import re
from datetime import datetime
from typing import Any

from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from rest_framework import serializers

from controlplane.refusals import Refusal
from controlplane.text import bare
from controlplane.times import durations
from controlplane.times.durations import Quantity
from controlplane.times.moments import read_moment


class DurationField(serializers.Field):
    """A number of `unit`. A request can also give text, such as "15 minutes"."""

    def __init__(
        self,
        unit: str,
        *,
        min_value: int | None = None,
        max_value: int | None = None,
        whole: bool = True,
        rounds_up: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.quantity = Quantity(unit, whole, rounds_up)
        self.number = (serializers.IntegerField if whole else serializers.FloatField)(
            min_value=min_value,
            max_value=max_value,
            error_messages={
                "min_value": f"Give at least {self.quantity.words(min_value or 0)}.",
                "max_value": f"Give at most {self.quantity.words(max_value or 0)}.",
            },
        )

    def to_internal_value(self, data: Any) -> float:
        if isinstance(data, str) and not re.fullmatch(r"-\d+", data):
            try:
                data = self.quantity.read(data)
            except Refusal as refusal:
                raise serializers.ValidationError(str(refusal), "invalid") from None
        return self.number.run_validation(data)

    def to_representation(self, value: Any) -> Any:
        return self.number.to_representation(value)


class DurationSchema(OpenApiSerializerFieldExtension):
    target_class = DurationField

    def map_serializer_field(self, auto_schema: Any, direction: str) -> dict[str, Any]:
        field = self.target
        number = auto_schema._map_serializer_field(field.number, direction)
        if direction == "response":
            return number
        text = {"type": "string", "description": f"Such as {durations.FORMS}."}
        return {"oneOf": [number | {"description": f"In {field.quantity.unit}."}, text]}


class MomentField(serializers.CharField):
    """A time as text. One that names no zone is in the request's `time_zone`, or else in UTC."""

    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=100, **options)

    def run_validation(self, data: Any = serializers.empty) -> datetime | None:
        typed = super().run_validation(data)
        if typed is None or (self.allow_blank and not bare(typed)):
            return None
        zone = self.parent.initial_data.get("time_zone")
        try:
            return read_moment(typed, zone[:80] if isinstance(zone, str) and zone.strip() else "UTC")
        except Refusal as refusal:
            field = "time_zone" if refusal.field == "time_zone" else self.field_name
            raise Refusal(refusal.code, str(refusal), field=field) from None
