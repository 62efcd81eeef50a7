"""The server options that operators let customers choose."""

from typing import Any

from django.db import models
from django.forms import model_to_dict

from provisioning.domain.allowed_options import Bounds, Kind, covers


class AllowedOptionQuerySet(models.QuerySet["AllowedOption"]):
    def on(self, version: str) -> list["AllowedOption"]:
        return [option for option in self if covers(option.versions, version)]


class AllowedOption(models.Model):
    name = models.CharField(max_length=120, unique=True, help_text="Dotted, as in mongod's configuration.")
    title = models.CharField(max_length=80)
    description = models.CharField(max_length=400, blank=True)
    kind = models.CharField(max_length=10, choices=[(kind.value, kind.value) for kind in Kind])
    minimum = models.BigIntegerField(null=True)
    maximum = models.BigIntegerField(null=True)
    words = models.JSONField(default=list)
    default = models.CharField(
        max_length=40, blank=True, help_text="MongoDB's default. It is only displayed."
    )
    is_live = models.BooleanField(default=False, help_text="It can be set without a restart.")
    # Series and releases.
    versions = models.JSONField(default=list)

    objects = AllowedOptionQuerySet.as_manager()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name

    def event_fields(self) -> dict[str, Any]:
        return {"data": model_to_dict(self, exclude=["id"])}

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.kind, self.minimum, self.maximum, self.words)
