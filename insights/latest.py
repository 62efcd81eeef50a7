"""The latest sample of every member, as pages, alerts and Prometheus read it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from insights.models import Series
from insights.readings import DatabaseSize, DeploymentReading, MemberReading, SampleError
from provisioning.domain.observation import MemberRole
from provisioning.models import Member

Stored = tuple[datetime, Any]


def latest_readings(ids: Collection[UUID] | QuerySet[Any, Any]) -> dict[UUID, DeploymentReading]:
    """Return each deployment's latest reading, in two queries. One that was never sampled is left out."""
    rows = Series.objects.filter(deployment__in=ids).values_list("id", "sampled_at", "latest")
    stored = {pk: (at, latest) for pk, at, latest in rows}
    members = defaultdict(list)
    for deployment_id, pk, address in Member.objects.filter(deployment__in=ids).values_list(
        "deployment", "id", "address"
    ):
        members[deployment_id].append((address, stored.get(pk)))
    return {
        pk: _deployment_reading(samples, stored.get(pk))
        for pk, samples in members.items()
        if any(sample for _, sample in samples)
    }


def member_series(deployment_id: UUID, member_id: UUID, reading: MemberReading) -> Series:
    known = {name: value for name, value in vars(reading).items() if value is not None}
    return Series(id=member_id, deployment_id=deployment_id, sampled_at=known.pop("sampled_at"), latest=known)


def size_series(deployment_id: UUID, sizes: Sequence[DatabaseSize], at: datetime) -> Series:
    latest = [vars(size) for size in sizes]
    return Series(id=deployment_id, deployment_id=deployment_id, sampled_at=at, latest=latest)


def save_latest(series: Sequence[Series]) -> None:
    Series.objects.bulk_create(
        series, update_conflicts=True, unique_fields=["id"], update_fields=["sampled_at", "latest"]
    )


def _deployment_reading(
    samples: Sequence[tuple[str, Stored | None]], sizes: Stored | None
) -> DeploymentReading:
    members = tuple(_member_reading(*sample) for _, sample in samples if sample)
    return DeploymentReading(
        members=members,
        sampled_at=max(member.sampled_at for member in members),
        sizes=tuple(DatabaseSize(**size) for size in sizes[1]) if sizes else None,
        sizes_at=sizes[0] if sizes else None,
        unsampled=tuple(address for address, sample in samples if not sample),
    )


def _member_reading(at: datetime, known: dict[str, Any]) -> MemberReading:
    # The row may have been written by a release that had other fields.
    fields = {name: value for name, value in known.items() if name in MemberReading.__dataclass_fields__}
    fields["role"] = MemberRole(known["role"])
    fields["trouble"] = SampleError(known["trouble"]) if "trouble" in known else None
    return MemberReading(sampled_at=at, **fields)
