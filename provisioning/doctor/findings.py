"""The results of `doctor` checks. A check that yields nothing has found nothing wrong."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    problem: str
    fix: str = ""


class Fault(Finding):
    """Something does not work, or secrets or data are at risk."""


class Caution(Finding):
    """Something works, but not as it should in production."""


class NotChecked(Finding):
    """The check does not apply, or needs what another has found broken."""


Findings = Iterator[Finding]
