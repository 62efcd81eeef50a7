"""The rules that answer yes or no."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from alerts.rules.catalogue import Kind
from alerts.rules.situation import Finding, MemberSituation, Situation
from provisioning.domain import cluster
from provisioning.domain.observation import MemberRole

# MongoDB waits this long for a lost primary before it holds an election.
ELECTION_SECONDS = 10
RECOVERY_SECONDS = 600
NOT_SERVING = (MemberRole.STARTING, MemberRole.RECOVERING)


def findings(seen: Situation) -> Iterator[Finding]:
    for member in seen.members:
        yield _member_down(member, seen)
    if seen.is_replica_set:
        yield from _of_each_part(seen) if seen.members and seen.members[0].part else [_no_primary(seen)]
        yield _too_stale(seen)
    yield _version_withdrawn(seen)
    yield _no_monitoring_data(seen)


def _member_down(member: MemberSituation, seen: Situation) -> Finding:
    reading = member.reading
    if reading is None:
        return Finding(Kind.MEMBER_DOWN, member.address, seen.now)
    if not reading.is_down and reading.role not in NOT_SERVING:
        # Such a member has no lag to measure, however far it falls behind.
        cut_off = reading.sees_primary is False and _has_primary(
            [m for m in seen.members if m.part == member.part]
        )
        sentence = f"{member.address} answers, but is cut off from the set's primary."
        return Finding(
            Kind.MEMBER_DOWN,
            member.address,
            reading.sampled_at,
            float(cut_off),
            sentence,
            extra_hold_seconds=ELECTION_SECONDS,
        )
    state = "does not answer" if reading.is_down else f"is still {reading.role}"
    sentence = (
        f"{member.address} {state}{', and its planned restart is taking too long' if member.overran else ''}."
    )
    extra_hold_seconds = 0 if reading.is_down or member.overran else RECOVERY_SECONDS
    return Finding(
        Kind.MEMBER_DOWN,
        member.address,
        reading.sampled_at,
        1,
        sentence,
        extra_hold_seconds=extra_hold_seconds,
    )


def _of_each_part(seen: Situation) -> Iterator[Finding]:
    for part in cluster.in_order(member.part for member in seen.members):
        own = replace(seen, members=tuple(member for member in seen.members if member.part == part))
        found = _no_router(own) if part == cluster.ROUTERS else _no_primary(own)
        sentence = found.sentence.replace("The set", f"The set {part}")
        yield replace(found, subject=part, sentence=sentence)


def _no_router(routers: Situation) -> Finding:
    """Reports a cluster without a router as having no primary, which is how applications see it."""
    if any(member.figures for member in routers.members):
        return Finding(Kind.NO_PRIMARY, "", routers.all_read_at(routers.members), 0)
    if not all(member.is_down for member in routers.members):
        return Finding(Kind.NO_PRIMARY, "", routers.now)
    sentence = "No router answers, so the cluster cannot be reached."
    return Finding(Kind.NO_PRIMARY, "", routers.all_read_at(routers.members), 1, sentence)


def _no_primary(seen: Situation) -> Finding:
    lost = [member for member in seen.members if member.is_down and member.conf.votes]
    # An unseen member has the benefit of the doubt. So has a restarting one, while no other voter is lost.
    available = [member for member in seen.members if not (member.is_down or (lost and member.away))]
    votes, all_votes = _votes(available), _votes(seen.members)
    if all_votes and 2 * votes <= all_votes:
        # Whatever a primary still says of itself, it is about to step down.
        sentence = f"The set cannot keep a primary: it is down to {votes} of its {all_votes} votes."
        return Finding(Kind.NO_PRIMARY, "", seen.all_read_at(lost), 1, sentence)
    if _has_primary(available):
        return Finding(Kind.NO_PRIMARY, "", seen.all_read_at(seen.members), 0)
    if not any(member.conf.electable for member in available):
        sentence = "The set has no primary, and none of the members that answer is electable."
        return Finding(Kind.NO_PRIMARY, "", seen.all_read_at(lost), 1, sentence)
    if any(member.reading is None for member in available):
        return Finding(Kind.NO_PRIMARY, "", seen.now)
    sentence = "The set has no primary, although a majority of its members answer."
    return Finding(Kind.NO_PRIMARY, "", seen.read_at, 1, sentence, extra_hold_seconds=ELECTION_SECONDS)


def _has_primary(members: Sequence[MemberSituation]) -> bool:
    return any(member.reading and member.reading.leads for member in members)


def _votes(members: Sequence[MemberSituation]) -> int:
    return sum(member.conf.votes for member in members)


def _too_stale(seen: Situation) -> Finding:
    value = float(bool(seen.too_stale)) if seen.in_service else None
    sentence = f"{' and '.join(seen.too_stale)} fell off the oplog, and cannot catch up."
    return Finding(Kind.MEMBER_TOO_STALE, "", seen.now, value, sentence)


def _version_withdrawn(seen: Situation) -> Finding:
    value = float(bool(seen.withdrawn_versions)) if seen.in_service else None
    sentence = f"It runs MongoDB {' and '.join(seen.withdrawn_versions)}, which has been withdrawn."
    return Finding(Kind.VERSION_WITHDRAWN, "", seen.now, value, sentence)


def _no_monitoring_data(seen: Situation) -> Finding:
    reason = next((member.why_unseen for member in seen.members if member.why_unseen), "")
    value = float(bool(reason)) if seen.in_service else None
    # After a start of the control plane, the first samples are up to one round away.
    return Finding(Kind.MONITORING_BLIND, "", seen.now, value, reason, extra_hold_seconds=seen.sample_seconds)
