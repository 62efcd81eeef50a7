"""What the name server was last told."""

from django.db import models

from provisioning.domain.dns_names import Record
from provisioning.models.deployments import Deployment


class DnsRecord(models.Model):
    """Stored before it is sent and deleted after its removal, so that none is left behind unknown."""

    name = models.CharField(max_length=253, primary_key=True)
    deployment = models.ForeignKey(Deployment, models.PROTECT, related_name="dns_records")
    # The database or member that it names.
    subject = models.UUIDField()
    type = models.CharField(max_length=10)
    values = models.JSONField()
    sent_at = models.DateTimeField(null=True, help_text="Null until the name server has confirmed it once.")
    due_at = models.DateTimeField(db_index=True)
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.name

    @property
    def record(self) -> Record:
        return Record(self.name, self.type, tuple(self.values))
