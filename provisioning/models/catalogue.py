"""The MongoDB versions and the plans that customers can choose."""

from decimal import Decimal
from typing import Any, TypedDict

from django.db import models
from django.db.models import QuerySet

from provisioning.domain.prices import Terms, dollars
from provisioning.models.deployments import Sized, Topology
from provisioning.models.hosts import Host


class Channel(models.TextChoices):
    STABLE = "stable"
    EXPERIMENTAL = "experimental"
    WITHDRAWN = "withdrawn"


class Source(models.TextChoices):
    CONDA_FORGE = "conda-forge", "conda-forge"
    OFFICIAL = "official", "Official build"
    TARBALL = "tarball"
    FOLDER = "folder"


class Version(models.Model):
    version = models.CharField(max_length=40, unique=True)
    # Sorts as releases do: 8.0.9 before 8.0.23, and a release candidate before its release.
    sort_key = models.CharField(max_length=40, editable=False)
    channel = models.CharField(max_length=20, choices=Channel, default=Channel.STABLE)
    is_default = models.BooleanField(default=False)
    is_pinned = models.BooleanField(
        default=False,
        db_default=False,
        help_text="This version stays the default when a newer patch is added.",
    )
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


class OfficialBuild(TypedDict):
    url: str
    sha256: str


class FeedRelease(models.Model):
    """A release that the feed lists, whether or not the catalogue has it."""

    version = models.CharField(primary_key=True, max_length=40)
    # An `OfficialBuild` for each system.
    builds = models.JSONField(default=dict)
    was_added = models.BooleanField(default=False, help_text="So that it stays out if it is deleted.")

    def __str__(self) -> str:
        return self.version

    @classmethod
    def builds_of(cls, version: str) -> dict[str, OfficialBuild]:
        return cls.objects.filter(pk=version).values_list("builds", flat=True).first() or {}


class ReleaseFeed(models.Model):
    """How the checks of the release feed went. There is at most one row."""

    requested_at = models.DateTimeField(null=True, help_text="While an operator waits for a check.")
    due_at = models.DateTimeField(null=True, help_text="Null is at once.")
    checked_at = models.DateTimeField(null=True)
    read_at = models.DateTimeField(null=True, help_text="When a check last succeeded.")
    error = models.TextField(blank=True)
    notes = models.JSONField(default=list)

    def __str__(self) -> str:
        return "the release feed"

    @classmethod
    def load(cls) -> "ReleaseFeed":
        return cls.objects.first() or cls()

    @classmethod
    def store(cls, **fields: Any) -> None:
        cls.objects.update_or_create(fields, pk=1)


class BuildTrial(models.Model):
    """Whether a host could install and run its official build of a version."""

    host = models.ForeignKey(Host, models.CASCADE, related_name="+")
    version = models.ForeignKey(Version, models.CASCADE, related_name="trials")
    fault = models.TextField(blank=True)
    tried_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["host", "version"], name="one_trial_of_a_build")]

    def __str__(self) -> str:
        return f"{self.version} on {self.host}"


def every_open_channel() -> list[str]:
    return [Channel.STABLE.value, Channel.EXPERIMENTAL.value]


class Priced(models.Model):
    """A price and the storage that it includes. Prices are dollars a month."""

    price = models.DecimalField(max_digits=9, decimal_places=2, default=Decimal(0))
    storage_gb = models.FloatField(help_text="The storage included in the price. For a sandbox, its quota.")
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
        default=0,
        db_default=0,
        help_text="The shards of a new cluster. Each shard and the config servers get `members`.",
    )
    channels = models.JSONField(
        default=every_open_channel, help_text="The release channels whose versions can be chosen."
    )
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
        included = f"{dollars(self.price)} a month with {self.storage_gb:,g} GB of storage"
        is_metered = self.price_per_extra_gb and not self.is_shared
        return f"{included}, then {dollars(self.price_per_extra_gb)} per GB" if is_metered else included


def selectable_versions() -> QuerySet[Version]:
    """Returns the versions that are not withdrawn, oldest first."""
    return Version.objects.exclude(channel=Channel.WITHDRAWN)
