"""Skips the evaluation of the rules while there are no new samples."""

import time

from django.db.models import Count

from alerts import conditions
from insights.models import Series

# With no new sample, what changes without one is still noticed this soon: blindness, a tuning, a deletion.
LONGEST_REST_SECONDS = 12


class Throttle:
    def __init__(self) -> None:
        self._samples: set[object] = set()
        self._rest_ends = 0.0

    def evaluate_if_due(self) -> None:
        # Counted, since a hung member's sample arrives late, and with the same time as the rest of its round.
        samples: set[object] = set(Series.objects.values_list("sampled_at").annotate(Count("pk")))
        if samples != self._samples or time.monotonic() >= self._rest_ends:
            conditions.evaluate()
            self._samples, self._rest_ends = samples, time.monotonic() + LONGEST_REST_SECONDS
