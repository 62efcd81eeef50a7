"""Stores what this host's members show."""

from collections import Counter
from collections.abc import Mapping, Sequence

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from insights.churn.tally import Finding
from insights.models import Churn
from provisioning.models import Database, Member

# On one member. A client chooses its own name, and each name is an alert.
MOST_PER_DATABASE = 5


def record(found: Mapping[Member, Sequence[Finding]]) -> None:
    """Replace this host's stored churn. A login belongs to the database that has its user."""
    databases = Database.objects.live().filter(
        deployment__in={member.deployment_id for member in found},
        namespace__in={finding.client.namespace for findings in found.values() for finding in findings},
    )
    owners = {(database.deployment_id, database.namespace): database for database in databases}
    rows = []
    for member, findings in found.items():
        taken: Counter[Database] = Counter()
        for finding in findings:
            database = owners.get((member.deployment_id, finding.client.namespace))
            if database and taken[database] < MOST_PER_DATABASE:
                taken[database] += 1
                rows.append(_row(database, member, finding))
    with transaction.atomic():
        Churn.objects.filter(member__host=settings.HOST_ID).delete()
        Churn.objects.bulk_create(rows)


def _row(database: Database, member: Member, finding: Finding) -> Churn:
    return Churn(
        database=database,
        member=member,
        subject=finding.subject,
        application=finding.client.application,
        driver=finding.driver,
        addresses=finding.addresses,
        logins_per_minute=finding.logins_per_minute,
        sentence=finding.sentence,
        measured_at=timezone.now(),
    )
