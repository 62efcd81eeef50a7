"""Looks up plans, and enforces their release channels and a team's limit on databases."""

from typing import Any

from django.db import transaction
from django.db.models import CharField, QuerySet

from controlplane import sql_locks
from controlplane.accounts.access import require_operator
from controlplane.accounts.events import record_event
from controlplane.accounts.models import Team, User
from controlplane.accounts.services import teams
from controlplane.prepared import prepared
from controlplane.refusals import Conflict, Refusal
from controlplane.text import bare, one_line
from provisioning.domain.text import counted, listed
from provisioning.models import Channel, Database, Deployment, Plan, Version
from provisioning.models.databases import DatabaseQuerySet

HIGHEST_LIMIT = 1_000_000
LOCK_NUMBER = 0x706C616E73


def lock(to_edit: bool = False) -> None:
    """Locks the plans until the transaction ends: shared to order a database, exclusive to edit a plan.

    An edit waits for the orders and then sees their rows. A row lock would not do: an order's foreign key to
    its plan is checked only at the commit.
    """
    sql_locks.take(LOCK_NUMBER, shared=not to_edit)


def resolve(typed: str, field: str = "plan") -> Plan:
    """Returns the plan with the typed slug. In a transaction, nobody can edit it until the end."""
    lock()
    if found := _with_slug(bare(typed).lower()):
        return found[0]
    slugs = ", ".join(Plan.objects.values_list("slug", flat=True))
    cause = f"There is no plan {one_line(typed)[:40]!r}."
    raise Refusal("unknown_plan", f"{cause} Choose from {slugs}.", field=field)


@prepared(CharField())
def _with_slug(slug: Any) -> QuerySet[Plan]:
    return Plan.objects.filter(slug=slug)


def require_channel(plan: Plan, version: str, field: str = "version") -> None:
    """Refuses a version outside the plan's release channels. The catalogue judges withdrawn versions."""
    barred = Version.objects.exclude(channel__in=[*plan.channels, Channel.WITHDRAWN])
    if found := barred.filter(version=version).first():
        raise Refusal(
            "channel_not_allowed",
            f"{found} is {found.channel}, and the plan {plan} runs only {listed(plan.channels)} versions. "
            "Choose another version, or another plan.",
            field=field,
        )


def require_channel_for_change(deployment: Deployment, version: str) -> None:
    """Like `require_channel`, but always allows the current and the previous version."""
    if version not in (deployment.version, deployment.previous_version) and (
        plan := deployment.database.plan
    ):
        require_channel(plan, version)


def counted_databases() -> DatabaseQuerySet:
    """Returns the databases that count towards a team's limit: not watched or shared deployments."""
    return Database.objects.live().customers().filter(plan__isnull=False)


def require_below_database_limit(team: Team) -> None:
    """Refuses a new database if the team is at its limit.

    Call it in the transaction that creates the database, which serializes the team's requests.
    """
    limit = teams.lock(team).database_limit
    if limit is not None and counted_databases().filter(team=team).count() >= limit:
        cause = f"The team has reached its limit of {counted(limit, 'database')}."
        raise Conflict("database_limit", f"{cause} Delete one, or ask an operator to raise the limit.")


@transaction.atomic
def set_limit(actor: User, team: Team, database_limit: int | None) -> None:
    """Sets the team's limit on databases, or lifts it with None. A team above it keeps them all."""
    require_operator(actor)
    if database_limit is not None and not 0 <= database_limit <= HIGHEST_LIMIT:
        raise Refusal("invalid_limit", f"A limit is from 0 to {HIGHEST_LIMIT:,}.", field="database_limit")
    before, team.database_limit = teams.lock(team).database_limit, database_limit
    if before != database_limit:
        team.save(update_fields=["database_limit"])
        old, new = ("none" if limit is None else f"{limit:,}" for limit in (before, database_limit))
        message = f"Changed the team's limit on databases from {old} to {new}."
        record_event(team, "team.limit_changed", message, actor)


CONVERTED_PLAN = "production"
