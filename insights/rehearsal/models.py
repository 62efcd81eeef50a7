from django.db import models

from provisioning.models import Database, Operation


class ProfilerLoan(models.Model):
    """A member's profiler, which a rehearsal has borrowed to record reads. No value of theirs is stored."""

    database = models.ForeignKey(Database, models.CASCADE, related_name="+", db_index=False)
    operation = models.ForeignKey(Operation, models.CASCADE, related_name="+")
    address = models.CharField(max_length=270)
    # See insights.rehearsal.jobs.profiling.Borrowed.
    borrowed = models.JSONField()
    # The recording has ended, so all that is left is to return it.
    is_due = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["database", "address"], name="one_loan_per_profiler")]

    def __str__(self) -> str:
        return self.address
