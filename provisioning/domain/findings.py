"""What the checks of drivers and of features have found, and whether that stops a version change."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from provisioning.domain.checks import Check, Result
from provisioning.domain.text import some

# The checks whose failure concerns only the application, so that its owner can accept it.
ACCEPTABLE = ("drivers", "features")
WAY_OUT = "Fix that first, or accept it (accept_incompatible)."
MAX_FINDINGS, MAX_PLACES = 50, 100
MOST_QUOTED, MOST_NAMED = 8, 10


@dataclass(frozen=True)
class Finding:
    # Whole sentences: what changes, and the way out.
    message: str
    # It stops working. Otherwise it may behave differently, or is deprecated.
    breaks: bool
    # Applications, collections and the like. Only the first MAX_PLACES are kept.
    places: tuple[str, ...]
    more_places: int = 0

    @property
    def where(self) -> str:
        return self._named(MAX_PLACES)

    def _named(self, most: int) -> str:
        return some([*self.places, *[""] * self.more_places], min(most, len(self.places)))

    def __str__(self) -> str:
        return f"{self.message} Found: {self._named(MOST_NAMED)}."


@dataclass(frozen=True)
class FindingsCheck(Check):
    """A check whose findings add up over a deployment's hosts."""

    findings: tuple[Finding, ...] = ()

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {"findings": [asdict(finding) for finding in self.findings]}


def check_from_json(stored: Mapping[str, Any]) -> Check:
    findings = [Finding(**found | {"places": tuple(found["places"])}) for found in stored.get("findings", ())]
    fields = (stored["name"], Result(stored["result"]), stored["detail"])
    return FindingsCheck(*fields, tuple(findings)) if findings else Check(*fields)


def findings_of(checks: Iterable[Check]) -> list[Finding]:
    return [found for check in checks if isinstance(check, FindingsCheck) for found in check.findings]


def judged(name: str, findings: Iterable[Finding], accepted: bool = False) -> Check | None:
    """Returns the check that these findings amount to, or None if there are none."""
    if not (found := _merged(findings)):
        return None
    detail = " ".join(map(str, found[:MOST_QUOTED]))
    if rest := len(found[MOST_QUOTED:]):
        detail += f" A dry run lists {rest} more."
    result = Result.WARNING
    if found[0].breaks:
        result, detail = (
            (result, f"Accepted: {detail}") if accepted else (Result.FAILED, f"{detail} {WAY_OUT}")
        )
    return FindingsCheck(name, result, detail, tuple(found))


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """Returns one finding for each message, those that break first."""
    alike: dict[str, list[Finding]] = {}
    for finding in findings:
        alike.setdefault(finding.message, []).append(finding)
    merged = []
    for group in alike.values():
        places = sorted({place for finding in group for place in finding.places})
        more = len(places[MAX_PLACES:]) + max(finding.more_places for finding in group)
        merged.append(replace(group[0], places=tuple(places[:MAX_PLACES]), more_places=more))
    return sorted(merged, key=lambda finding: not finding.breaks)[:MAX_FINDINGS]


def combined(answers: Iterable[Check], accepted: bool = False) -> Check:
    """Returns the result of one check from each host's answer to it: the worst, with all their findings."""
    answers = list(answers)
    if total := judged(answers[0].name, findings_of(answers), accepted):
        answers = [total, *(answer for answer in answers if not isinstance(answer, FindingsCheck))]
    worst_first = [Result.FAILED, Result.DEFERRED, Result.WARNING, Result.PASSED]
    return min(answers, key=lambda answer: worst_first.index(answer.result))
