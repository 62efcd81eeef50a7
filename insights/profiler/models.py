from datetime import timedelta
from functools import cached_property

from django.db import models

from insights.advice.rules.figures import Figures, PlanFigures, Slow
from insights.advice.rules.shapes import Shape
from provisioning.models import Database

KEEP_SHAPES = timedelta(days=30)
# After an index is built for a shape, this many of its operations are recorded, however fast they are.
COMPARED_OPERATIONS = 50
COMPARE_FOR = timedelta(minutes=10)


class Profiler(models.Model):
    """A database's wanted profiler settings. Each member forgets them when it restarts."""

    database = models.OneToOneField(Database, models.CASCADE, primary_key=True, related_name="+")
    enabled = models.BooleanField(default=False)
    slow_ms = models.PositiveIntegerField(default=100)
    until = models.DateTimeField(null=True)
    # When to look at the members next; null once it is off on all of them.
    due_at = models.DateTimeField(null=True, db_index=True)
    # By member, and after a / by other database: the record id and Unix time of the last collected entry.
    bookmarks = models.JSONField(default=dict)
    lost = models.BigIntegerField(default=0, help_text="Entries overwritten before they were collected.")
    unreached = models.JSONField(default=list, help_text="Members that could not be switched just now.")

    def __str__(self) -> str:
        return str(self.database_id)


class SlowShape(models.Model):
    """The operations of one shape. No value of theirs is stored."""

    database = models.ForeignKey(Database, models.CASCADE, related_name="+", db_index=False)
    namespace = models.CharField(
        max_length=64, blank=True, default="", db_default="", help_text="Empty for its own."
    )
    digest = models.CharField(max_length=16)
    shape = models.TextField()
    totals = models.JSONField(default=dict)
    # The same, for each of its costliest plans.
    totals_by_plan = models.JSONField(default=dict)
    # From the totals, to rank by.
    millis = models.BigIntegerField(default=0)
    plans = models.JSONField(default=list)
    # Keyed hashes of its latest aggregations, and the ids of its latest cursors.
    recent = models.JSONField(default=list)
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()

    # Once an index was built for it: `index`, `pattern`, `plan_before`, and the figures
    # `before`, `trial` and `after`.
    comparison = models.JSONField(null=True)
    improved_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["database", "namespace", "digest"], name="one_row_per_shape")
        ]

    def __str__(self) -> str:
        return self.digest

    @staticmethod
    def of(database: Database) -> "models.QuerySet[SlowShape]":
        """Returns the shapes in the chosen MongoDB database."""
        return SlowShape.objects.filter(database=database, namespace=database.chosen)

    @cached_property
    def slow(self) -> Slow:
        shape = Shape.load(self.shape)
        return Slow(shape, Figures.load(self.totals, shape), self.last_at, tuple(self.plans))

    @property
    def by_plan(self) -> list[PlanFigures]:
        """Return the figures of each query plan, costliest first."""
        stored = sorted(self.totals_by_plan.items(), key=lambda pair: -pair[1]["millis"])
        return [PlanFigures(plan, Figures.load(totals, self.slow.shape)) for plan, totals in stored]

    @property
    def is_comparing(self) -> bool:
        return bool(self.comparison) and self.comparison["after"].get("count", 0) < COMPARED_OPERATIONS
