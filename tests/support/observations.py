"""Observations to hand to the rules. Members are named a, b, c and so on."""

from dataclasses import replace
from string import ascii_lowercase

from provisioning.domain.layout import MemberConfig
from provisioning.domain.observation import MemberRole, MemberView, Observation
from provisioning.domain.spec import Spec

OLD, NEW = Spec("7.0.34"), Spec("8.0.23")
VOTER, PREFERRED = MemberConfig(), MemberConfig(priority=2)
ARBITER, PASSIVE = MemberConfig(priority=0, arbiter=True), MemberConfig(priority=0)
NON_VOTER, DELAYED = (
    MemberConfig(priority=0, votes=0),
    MemberConfig(priority=0, votes=0, hidden=True, delay=3600),
)


def healthy(*seats, primary="a", spec=OLD, fcv="7.0", **facts):
    def member(address, seat):
        role = MemberRole.ARBITER if seat.arbiter else MemberRole.SECONDARY
        return MemberView(
            address,
            MemberRole.PRIMARY if address == primary else role,
            seat,
            writable=address == primary,
            version=spec.version,
            stamp=spec.stamp,
            assigned=spec.stamp,
            fcv=None if seat.arbiter else fcv,
        )

    return Observation(tuple(map(member, ascii_lowercase, seats or [VOTER] * 3)), **facts)


def standalone():
    return but(healthy(VOTER), "a", role=MemberRole.STANDALONE)


def but(seen, addresses, **changes):
    members = (replace(m, **changes) if m.address in addresses else m for m in seen.members)
    return replace(seen, members=tuple(members))


def upgraded(seen, addresses):
    return but(seen, addresses, version=NEW.version, stamp=NEW.stamp, assigned=NEW.stamp)


def down(seen, addresses, **changes):
    return but(seen, addresses, role=MemberRole.DOWN, writable=False, stamp=None, fcv=None, **changes)
