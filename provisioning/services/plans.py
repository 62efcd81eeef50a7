"""What a typed plan means, and what a plan and a team's limit allow."""

from controlplane.accounts.models import Team
from controlplane.accounts.services import teams
from controlplane.refusals import Conflict, Refusal
from controlplane.text import bare, one_line
from provisioning.models import Channel, Database, Deployment, Plan, Version
from provisioning.models.databases import DatabaseQuerySet
from provisioning.rules.wording import counted, listed


def resolve(typed: str, field: str = "plan") -> Plan:
    if plan := Plan.objects.filter(slug=bare(typed).lower()).first():
        return plan
    slugs = ", ".join(Plan.objects.values_list("slug", flat=True))
    cause = f"There is no plan {one_line(typed)[:40]!r}."
    raise Refusal("unknown_plan", f"{cause} Choose from {slugs}.", field=field)


def require_channel(plan: Plan, version: str, field: str = "version") -> None:
    """Whether a withdrawn version can be had is for the catalogue to say."""
    barred = Version.objects.exclude(channel__in=[*plan.channels, Channel.WITHDRAWN])
    if found := barred.filter(version=version).first():
        raise Refusal(
            "channel_not_allowed",
            f"{found} is {found.channel}, and the plan {plan.slug} runs only {listed(plan.channels)} "
            "versions. Choose another version, or another plan.",
            field=field,
        )


def require_channel_for_change(deployment: Deployment, version: str) -> None:
    """Going back stays possible, whatever the plan has come to allow."""
    if version not in (deployment.version, deployment.previous_version) and (
        plan := deployment.database.plan
    ):
        require_channel(plan, version)


def counted_databases() -> DatabaseQuerySet:
    """Those that count towards a team's limit: not watched ones, nor those that hold sandboxes."""
    hosted = Database.objects.live().filter(plan__isnull=False)
    return hosted.exclude(is_sandbox=False, deployment__is_shared=True)


def require_room(team: Team) -> None:
    """Call it in the transaction that makes the database: requests of one team then take turns."""
    limit = teams.lock(team).database_limit
    if limit is not None and counted_databases().filter(team=team).count() >= limit:
        cause = f"The team has reached its limit of {counted(limit, 'database')}."
        raise Conflict("database_limit", f"{cause} Delete one, or ask an operator to raise the limit.")
