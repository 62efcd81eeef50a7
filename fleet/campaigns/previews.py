"""What a campaign would do. Making one changes nothing, and asks no member."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from controlplane.mail import has_mail_server
from controlplane.times.moments import shown
from fleet.campaigns import selection
from fleet.campaigns.selection import Candidate
from fleet.models import Campaign
from fleet.models.campaigns import CanaryRank
from fleet.notices import recipients
from fleet.rules.eligibility import Verdict
from provisioning.domain.text import counted
from provisioning.models import Channel, Version


@dataclass(frozen=True)
class Wave:
    name: str
    deployments: int
    databases: int


@dataclass(frozen=True)
class Preview:
    campaign: Campaign
    waves: list[Wave]
    # In the order in which they would go.
    candidates: list[Candidate]
    teams: int
    teams_without_owner: int
    # Not those whose deployments are all blocked.
    teams_to_tell: int

    @property
    def deployments(self) -> int:
        return len(self.candidates)

    @property
    def databases(self) -> int:
        return sum(candidate.databases for candidate in self.candidates)

    @property
    def databases_to_change(self) -> int:
        return sum(wave.databases for wave in self.waves)

    @property
    def can_start(self) -> bool:
        return any(wave.deployments for wave in self.waves)

    @property
    def verdicts(self) -> dict[str, int]:
        found = Counter(candidate.prospect.verdict for candidate in self.candidates)
        return {verdict.value: found[verdict] for verdict in Verdict}

    @property
    def warnings(self) -> list[str]:
        return [
            *self._about_notices(),
            *self._about_the_version(),
            *self._about_the_canaries(),
            *self._about_the_rest(),
        ]

    def _about_notices(self) -> Iterator[str]:
        so = "" if self.campaign.emergency else " Outside an emergency, their databases are left alone."
        if not has_mail_server():
            yield f"No mail server is set up (EMAIL_URL), so the teams cannot be told.{so}"
        if self.teams_without_owner:
            yield f"{counted(self.teams_without_owner, 'team has', 'teams have')} no active owner.{so}"

    def _about_the_version(self) -> Iterator[str]:
        if final := sum(candidate.prospect.irreversible for candidate in self.candidates):
            so = (
                "You have accepted that."
                if self.campaign.accept_irreversible
                else "Those deployments will not be changed."
            )
            yield f"For {counted(final, 'deployment')} the change cannot be undone. {so}"
        version = Version.objects.get(version=self.campaign.version)
        if version.channel != Channel.STABLE:
            yield f"{version} is {version.channel}. {version.warning}".strip()
        elif version.warning:
            yield f"{version}: {version.warning}"

    def _about_the_canaries(self) -> Iterator[str]:
        for canary in (candidate for candidate in self.candidates if candidate.wave == 0):
            if canary.canary_rank == CanaryRank.SHARED:
                held = counted(canary.databases, "sandbox", "sandboxes")
                yield (
                    f"No healthy dedicated deployment is available, so {canary.name}, with {held}, is a "
                    "canary."
                )
            if canary.canary_rank == CanaryRank.WOULD_FAIL:
                yield (
                    f"No healthy deployment is available, so {canary.name} is a canary. If it fails, the "
                    "campaign halts."
                )
            if canary.window:
                until = f"not before {shown(canary.earliest_start)}"
                yield (
                    f"The canary {canary.name} changes in its maintenance window, {until}. The waves wait "
                    "for it."
                )

    def _about_the_rest(self) -> Iterator[str]:
        if default := Version.objects.filter(
            is_default=True, version__in=self.campaign.from_versions
        ).first():
            yield (
                f"New databases still get {default}, and those created after the campaign starts are not "
                "included."
            )
        if taken := selection.in_other_campaigns(self.campaign).count():
            so = "Their teams would be told again."
            yield f"{counted(taken, 'deployment is', 'deployments are')} already in a campaign. {so}"


def preview(campaign: Campaign) -> Preview:
    names, candidates = selection.line_up(campaign)
    waves = [[c.databases for c in candidates if c.wave == n and c.is_tried] for n in range(len(names))]
    blocked = [c.deployment for c in candidates if not c.is_tried]
    served = recipients.served_by(selection.chosen(campaign).values("deployment"))
    return Preview(
        campaign,
        [Wave(name, len(sizes), sum(sizes)) for name, sizes in zip(names, waves, strict=True)],
        candidates,
        served.values("team").distinct().count(),
        recipients.without_recipients(served).values("team").distinct().count(),
        served.exclude(deployment__in=blocked).values("team").distinct().count(),
    )
