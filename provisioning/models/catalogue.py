"""The MongoDB versions and the plans that customers can choose."""

from decimal import Decimal
from typing import Any

from django.db import models
from django.db.models import QuerySet

from provisioning.domain.prices import Terms, dollars
from provisioning.models.deployments import Sized, Topology


class Channel(models.TextChoices):
    STABLE = "stable"
    EXPERIMENTAL = "experimental"
    WITHDRAWN = "withdrawn"


class Source(models.TextChoices):
    CONDA_FORGE = "conda-forge", "conda-forge"
    TARBALL = "tarball"
    FOLDER = "folder"


class Version(models.Model):
    version = models.CharField(max_length=40, unique=True)
    # Sorts as releases do: 8.0.9 before 8.0.23, and a release candidate before its release.
    sort_key = models.CharField(max_length=40, editable=False)
    channel = models.CharField(max_length=20, choices=Channel, default=Channel.STABLE)
    is_default = models.BooleanField(default=False)
    warning = models.CharField(max_length=300, blank=True)
    source = models.CharField(max_length=20, choices=Source, default=Source.CONDA_FORGE)
    url = models.URLField(max_length=500, blank=True)
    sha256 = models.CharField(max_length=64, blank=True)
    folder = models.CharField(max_length=500, blank=True)

    class Meta:
        ordering = ["sort_key"]
        constraints = [
            models.UniqueConstraint(
                fields=["is_default"], condition=models.Q(is_default=True), name="one_default_version"
            )
        ]

    def __str__(self) -> str:
        return self.version

    def event_fields(self) -> dict[str, Any]:
        return {"data": {name: getattr(self, name) for name in ("version", "source", "sha256", "folder")}}


def every_open_channel() -> list[str]:
    return [Channel.STABLE.value, Channel.EXPERIMENTAL.value]


class Priced(models.Model):
    """A price and the storage that it includes. Prices are dollars a month."""

    price = models.DecimalField(max_digits=9, decimal_places=2, default=Decimal(0))
    storage_gb = models.FloatField(help_text="Included. For a sandbox, its quota.")
    price_per_extra_gb = models.DecimalField(max_digits=9, decimal_places=2, default=Decimal(0))

    class Meta:
        abstract = True

    @property
    def terms(self) -> Terms:
        return Terms(self.price, self.storage_gb, self.price_per_extra_gb)


class Plan(Sized, Priced):
    slug = models.SlugField(unique=True)
    name = models.CharField(max_length=80)
    description = models.CharField(max_length=300)
    topology = models.CharField(max_length=20, choices=Topology)
    # MongoDB's own member fields, one object per member.
    members = models.JSONField()
    shards = models.PositiveSmallIntegerField(
        default=0, db_default=0, help_text="Of a new cluster. Each, and the config servers, has `members`."
    )
    channels = models.JSONField(default=every_open_channel, help_text="Of the versions that can be chosen.")
    sandboxes = models.PositiveIntegerField(
        default=0, help_text="How many databases share one deployment. 0 gives each its own."
    )

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name

    def event_fields(self) -> dict[str, Any]:
        return {"data": {"plan": self.slug}}

    @property
    def is_shared(self) -> bool:
        return self.sandboxes > 0

    @property
    def offer(self) -> str:
        included = f"{dollars(self.price)} a month with {self.storage_gb:,g} GB"
        is_metered = self.price_per_extra_gb and not self.is_shared
        return f"{included}, then {dollars(self.price_per_extra_gb)} per GB" if is_metered else included


def selectable_versions() -> QuerySet[Version]:
    """Returns the versions that are not withdrawn, oldest first."""
    return Version.objects.exclude(channel=Channel.WITHDRAWN)
