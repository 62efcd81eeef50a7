"""When a database may be changed, and whether it is patched without being asked."""

from django.db import models

from fleet.rules.windows import Window
from provisioning.models import Deployment


class Maintenance(models.Model):
    deployment = models.OneToOneField(
        Deployment, models.CASCADE, primary_key=True, related_name="maintenance"
    )
    # Without a day there is no window, and any time will do.
    day = models.CharField(max_length=10, blank=True)
    start = models.TimeField(null=True)
    end = models.TimeField(null=True)
    time_zone = models.CharField(max_length=64, blank=True)
    auto_patch = models.BooleanField(default=False)

    def __str__(self) -> str:
        return str(self.window or "any time")

    @property
    def window(self) -> Window | None:
        if self.start is None or self.end is None:
            return None
        return Window(self.day, self.start, self.end, self.time_zone)

    @classmethod
    def of(cls, deployment: Deployment) -> "Maintenance":
        """Returns a deployment's settings, or unsaved defaults if its team has set nothing."""
        return getattr(deployment, "maintenance", None) or cls(deployment_id=deployment.pk)
