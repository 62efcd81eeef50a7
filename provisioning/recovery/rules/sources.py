"""Decides what a deployment that has lost files is brought back from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from controlplane.times.moments import shown
from provisioning.domain.layout import MemberConfig
from provisioning.domain.text import listed

MOST_BEHIND = timedelta(minutes=1)


@dataclass(frozen=True)
class Remains:
    """What is left of one member."""

    address: str
    conf: MemberConfig
    has_files: bool = False
    # Its folder says what it last ran.
    is_known: bool = True
    # Its host is in service, and can listen on its address.
    keeps_address: bool = True
    written_at: datetime | None = None


class Source(Enum):
    BACKUP = auto()
    SURVIVORS = auto()


def source_for_parts(
    parts: Mapping[str, Sequence[Remains]], stored_until: datetime | None = None
) -> Source | str:
    """Decides for a cluster's sets together: one from the backup would not agree with the others."""
    sources = {name: source_for(members, stored_until) for name, members in parts.items()}
    if refusal := next((source for source in sources.values() if isinstance(source, str)), None):
        return refusal
    if len(set(sources.values())) == 1:
        return next(iter(sources.values()))
    lost = listed([name for name, source in sources.items() if source == Source.BACKUP])
    names = listed([member.address for members in parts.values() for member in members if member.has_files])
    cause = f"No member of {lost} has files, and the backup would take the whole cluster back."
    return f"{cause} To use it, stop {names}, move their data folders away, and recover again."


def source_for(members: Sequence[Remains], stored_until: datetime | None = None) -> Source | str:
    """Returns where the data comes from, or why Changeover leaves that choice to an operator."""
    survivors = [member for member in members if member.has_files and not member.conf.arbiter]
    if not survivors:
        return Source.BACKUP
    names = listed([member.address for member in survivors])
    way_out = f"To use the backup instead, stop {names}, move the data folder away, and recover again."
    if unknown := [member.address for member in survivors if not member.is_known]:
        return (
            f"{listed(unknown)} has files, but the version and options that it last ran with are unknown. "
            f"{way_out}"
        )
    if all(member.conf.delay for member in survivors):
        return f"Only the delayed {names} has files, and the backup may be newer. {way_out}"
    newest = max((member.written_at for member in survivors if member.written_at), default=None)
    if newest and stored_until and stored_until - newest > MOST_BEHIND:
        cause = (
            f"The files of {names} end at {shown(newest)}, and the backup store reaches "
            f"{shown(stored_until)}."
        )
        return f"{cause} {way_out}"
    if moved := [member.address for member in members if not member.keeps_address]:
        cause = f"{names} has files, and the replica set needs {listed(moved)} to elect a primary."
        return f"{cause} Start a host at each address with `changeover agent --replace-host`. {way_out}"
    return Source.SURVIVORS
