"""The users inside MongoDB through which a database is reached."""

from django.db import models

from controlplane.encryption import EncryptedTextField
from provisioning.models.databases import Database


class Rights(models.TextChoices):
    READ = "read", "Read"
    READ_WRITE = "read_write", "Read and write"


class DatabaseUser(models.Model):
    database = models.ForeignKey(Database, models.CASCADE, related_name="users")
    username = models.CharField(max_length=64)
    password = EncryptedTextField()
    rights = models.CharField(max_length=20, choices=Rights, default=Rights.READ_WRITE)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.username
