"""Finds the teams that a campaign must notify, and those that it cannot reach."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from controlplane.accounts.models import Membership, Role
from fleet.heroku import contacts
from provisioning.models import Database

OWNERS = Membership.objects.of_people().filter(role=Role.OWNER, user__is_active=True)


def served_by(deployments: QuerySet) -> QuerySet[Database]:
    """Returns the customers' databases on these deployments, without a shared deployment's own."""
    is_customers = Q(is_sandbox=True) | Q(deployment__is_shared=False)
    return Database.objects.live().filter(is_customers, deployment__in=deployments)


def without_recipients(databases: QuerySet[Database]) -> QuerySet[Database]:
    here = OWNERS.filter(team=OuterRef("team"))
    at_heroku = contacts.reachable().filter(database__team=OuterRef("team"))
    return databases.filter(~Exists(here), ~Exists(at_heroku))
