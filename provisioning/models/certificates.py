"""The installation's CA, and the certificates that members present."""

from typing import Any

from django.db import models

from controlplane.encryption import EncryptedTextField
from provisioning.domain.certificates import fingerprint
from provisioning.models.hosts import Host


class Authority(models.Model):
    """The installation's CA. There is one, created on first use."""

    certificate = models.TextField()
    key = EncryptedTextField()

    class Meta:
        verbose_name_plural = "authorities"

    def __str__(self) -> str:
        return "the installation's CA"


class CertificateQuerySet(models.QuerySet["Certificate"]):
    def usable(self) -> "CertificateQuerySet":
        """Returns active certificates without a fault, newest first. Members present their name's first."""
        return self.filter(activated_at__isnull=False, fault="").order_by("-activated_at")

    def staged(self) -> "CertificateQuerySet":
        return self.filter(activated_at=None)


class Certificate(models.Model):
    """The certificate for one address. All members there share it: a client could not tell them apart."""

    host = models.ForeignKey(Host, models.CASCADE, related_name="certificates")
    name = models.CharField(max_length=255, help_text="The host's address, or loopback for older members.")
    is_own = models.BooleanField(help_text="From the installation's CA, and not from an operator.")
    is_public = models.BooleanField(default=False, help_text="Operating systems trust its root.")
    chain = models.TextField()
    key = EncryptedTextField()
    root = models.TextField()
    expires_at = models.DateTimeField()
    # Null while it is staged: its root is distributed, and no member presents it yet.
    activated_at = models.DateTimeField(null=True)
    fault = models.TextField(blank=True, help_text="Why MongoDB refused it.")

    objects = CertificateQuerySet.as_manager()

    def __str__(self) -> str:
        return f"the certificate for {self.name}"

    def event_fields(self) -> dict[str, Any]:
        return {"data": {"host": self.host_id, "fingerprint": fingerprint(self.chain)}}
