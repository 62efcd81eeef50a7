"""The installation's authority, and the certificates that members show."""

from typing import Any

from django.db import models

from controlplane.encryption import EncryptedTextField
from provisioning.domain.certificates import fingerprint
from provisioning.models.hosts import Host


class Authority(models.Model):
    """There is one, made on first use."""

    certificate = models.TextField()
    key = EncryptedTextField()

    class Meta:
        verbose_name_plural = "authorities"

    def __str__(self) -> str:
        return "the installation's authority"


class CertificateQuerySet(models.QuerySet["Certificate"]):
    def usable(self) -> "CertificateQuerySet":
        """Of those for one name on one host, members are to show the first."""
        return self.filter(activated_at__isnull=False, fault="").order_by("-activated_at")

    def staged(self) -> "CertificateQuerySet":
        return self.filter(activated_at=None)


class Certificate(models.Model):
    """All members at one address show the same: a client could not tell them apart anyway."""

    host = models.ForeignKey(Host, models.CASCADE, related_name="certificates")
    name = models.CharField(max_length=255, help_text="The host's address, or loopback for older members.")
    is_own = models.BooleanField(help_text="From the installation's authority, and not from an operator.")
    is_public = models.BooleanField(default=False, help_text="Operating systems trust its root.")
    chain = models.TextField()
    key = EncryptedTextField()
    root = models.TextField()
    expires_at = models.DateTimeField()
    # Until then it is staged: its root is given out, and no member shows it.
    activated_at = models.DateTimeField(null=True)
    fault = models.TextField(blank=True, help_text="Why MongoDB refused it.")

    objects = CertificateQuerySet.as_manager()

    def __str__(self) -> str:
        return f"the certificate for {self.name}"

    def event_fields(self) -> dict[str, Any]:
        return {"data": {"host": self.host_id, "fingerprint": fingerprint(self.chain)}}
