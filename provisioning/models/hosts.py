"""The machines that members run on."""

from django.db import models


class Host(models.Model):
    id = models.CharField(primary_key=True, max_length=32)
    name = models.CharField(max_length=255)
    address = models.CharField(max_length=255, default="127.0.0.1")
    seen_at = models.DateTimeField(null=True, help_text="When its worker last reported.")

    def __str__(self) -> str:
        return self.name

    @property
    def queue(self) -> str:
        return f"host.{self.id}"
