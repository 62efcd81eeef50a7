"""Made-up history, for tests and benchmarks that cannot wait a year for it."""

import math
import random
from datetime import UTC, datetime

from insights.history import figures
from insights.history.tiers import DAY, MINUTES, TIERS
from insights.latest import member_series, save_latest, size_series
from insights.models import Point, Series
from insights.readings import DatabaseSize, MemberReading, SampleError
from insights.sampling.recorder import record
from insights.sampling.samples import KnownDeployment, Sample, Sizes, Target
from provisioning.domain.observation import MemberRole
from provisioning.drivers.connections import Endpoint

MB, GB = 2**20, 2**30


def at(moment):
    return datetime.fromtimestamp(moment, UTC)


def sample(member, moment, role="primary", **fields):
    known = KnownDeployment(member.deployment_id, True, "", "", "", 0, {})
    trouble = SampleError.NO_ANSWER if role == "down" else None
    reading = MemberReading(member.address, at(moment), MemberRole(role), **{"trouble": trouble} | fields)
    return Sample(Target(member.id, Endpoint(member.address), known), reading)


def live_through(member, moments, role="primary", **fields):
    """Stores a sample at each moment. A field may be a function of the moment."""

    def value(field, moment):
        return field(moment) if callable(field) else field

    *earlier, last = (
        sample(member, m, value(role, m), **{k: value(v, m) for k, v in fields.items()}) for m in moments
    )
    record([last])
    Point.objects.bulk_create(
        Point(series_id=member.id, step=0, at=moment, figures=figures.pack_reading(taken.reading))
        for moment, taken in zip(moments, earlier, strict=False)
    )


def measure(database, moments, on_disk):
    def sizes(moment):
        return (DatabaseSize("shop", data=1, storage=int(on_disk(moment)) - MB, index=MB),)

    record([Sizes(database.deployment_id, at(moment), sizes(moment)) for moment in moments])


def fill_every_tier(database, now):
    """All the points that a busy database holds when it is more than a year old."""
    noise = random.Random(1)
    for member in database.deployment.members.all():
        save_latest([member_series(member.deployment_id, member.id, _busy(member, now, now, noise))])
        _fill(member.id, now, 10, lambda t, m=member: figures.pack_reading(_busy(m, t, now, noise)))
    save_latest([size_series(database.deployment_id, _sizes(0), at(now))])
    _fill(database.deployment_id, now, 60, lambda t: figures.pack_sizes(_sizes((now - t) / DAY)))


def _fill(series, now, every, packed_at):
    Point.objects.filter(series=series).delete()
    rolled_up_to = MINUTES.start_of(now)
    for tier in TIERS:
        end = tier.start_of(rolled_up_to if tier.step else now)
        points = []
        for moment in range(end - tier.keep, end, tier.step or every):
            packed = packed_at(moment + tier.step / 2)
            packed = figures.Summary.unpack(0, packed).pack() if tier.step else packed
            points.append(Point(series_id=series, step=tier.step, at=moment, figures=packed))
        Point.objects.bulk_create(points, ignore_conflicts=True)
    Series.objects.filter(id=series).update(rolled_up_to=rolled_up_to)


def _sizes(days_ago):
    storage = 8 * GB * 0.995**days_ago
    return [DatabaseSize("shop", int(2.5 * storage), int(storage), int(storage / 5))]


def _busy(member, moment, now, noise):
    leads = member.number == 0
    load = (1.3 + math.sin(2 * math.pi * moment / DAY)) * noise.uniform(0.85, 1.15) * (1 if leads else 0.2)
    rates = {"inserts": 120, "queries": 900, "updates": 260, "deletes": 15, "getmores": 60, "commands": 340}
    rates |= {
        "connections_created": 2,
        "page_faults": 0.4,
        "lock_waits": 1.5,
        "scanned": 5200,
        "returned": 3100,
    }
    return MemberReading(
        member.address,
        at(moment),
        MemberRole.PRIMARY if leads else MemberRole.SECONDARY,
        lag=None if leads else noise.expovariate(2),
        oplog_window=3 * DAY * noise.uniform(0.98, 1.02),
        connections=int(20 + 80 * load),
        cpu_share=0.2 * load,
        disk_used=int(78 * GB * 0.995 ** ((now - moment) / DAY)),
        disk_total=100 * GB,
        resident_memory=int(GB * (1.4 + load / 5)),
        cache_size=GB,
        cache_used=int(0.78 * GB),
        cache_dirty=int(20 * MB * load),
        queued_operations=int(noise.expovariate(1) * load),
        **{name: rate * load for name, rate in rates.items()},
    )
