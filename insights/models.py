import json
from typing import Any

from django.db import models

from controlplane.encryption import EncryptedTextField
from insights.console.models import PastQuery  # noqa: F401
from insights.indexes.models import IndexCount, IndexUse  # noqa: F401
from insights.profiler.models import Profiler, SlowShape  # noqa: F401
from insights.rehearsal.models import ProfilerLoan  # noqa: F401
from provisioning.models import Database, Deployment, Member

# MongoClient's keyword arguments, as `Endpoint` takes them.
Login = tuple[tuple[str, Any], ...]


class Series(models.Model):
    """One member's samples or one deployment's sizes: the latest in full, and `points` for charts."""

    # The member's id, or for sizes the deployment's. No foreign key, so that a member that is
    # removed in the middle of a round cannot fail the write of the others' samples.
    id = models.UUIDField(primary_key=True)
    deployment = models.ForeignKey(Deployment, models.CASCADE, related_name="+")
    sampled_at = models.DateTimeField()
    latest = models.JSONField()
    # Unix time. Every period that ended by then has its point in the coarser tiers.
    rolled_up_to = models.BigIntegerField(default=0)

    class Meta:
        verbose_name_plural = "series"

    def __str__(self) -> str:
        return str(self.id)


class Point(models.Model):
    pk = models.CompositePrimaryKey("series", "step", "at")
    series = models.ForeignKey(Series, models.CASCADE, related_name="points", db_index=False)
    # The seconds that it covers; 0 for a single sample.
    step = models.IntegerField()
    # Unix time of its start.
    at = models.BigIntegerField()
    # See insights.history.figures.
    figures = models.BinaryField()
    # Where the member's role changed: the same figures, of the samples in which it was primary.
    primary_part = models.BinaryField(null=True)

    def __str__(self) -> str:
        return f"{self.series_id} at {self.at}"


class Watch(models.Model):
    """How to reach a deployment that Changeover watches and does not manage."""

    deployment = models.OneToOneField(Deployment, models.CASCADE, primary_key=True, related_name="watch")
    # What its connection string said about logging in and TLS; the hosts are its members.
    login = EncryptedTextField()

    class Meta:
        verbose_name_plural = "watches"

    def __str__(self) -> str:
        return str(self.deployment_id)

    @staticmethod
    def pack(login: Login) -> str:
        return json.dumps(dict(login))

    @staticmethod
    def unpack(stored: str | None) -> Login:
        return tuple(json.loads(stored or "{}").items())


class Churn(models.Model):
    """An application that opens a connection for each job, as one member's log shows it now."""

    database = models.ForeignKey(Database, models.CASCADE, related_name="+")
    member = models.ForeignKey(Member, models.CASCADE, related_name="+")
    # The application and its driver. It stays the same when addresses and versions change.
    subject = models.CharField(max_length=200)
    application = models.CharField(max_length=128, blank=True)
    driver = models.CharField(max_length=128, blank=True)
    # The busiest first.
    addresses = models.JSONField(default=list)
    logins_per_minute = models.PositiveIntegerField()
    sentence = models.TextField()
    measured_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.sentence
