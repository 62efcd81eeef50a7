"""The tasks of each change of shape, in order, and what undoes them."""

from collections.abc import Sequence
from dataclasses import replace

from provisioning.domain.layout import Seat
from provisioning.domain.observation import MemberView
from provisioning.membership.rules.reconfig import LEARNER
from provisioning.membership.state import Task

CONVERTED = (
    "The database is a replica set now, with a new connection string and all its data, but with fewer "
    "members than you asked for. Add the others on the Members tab."
)


def _guarded(tasks: Sequence[Task], undo: Sequence[Task] = (), leaves: str = "") -> list[Task]:
    return [replace(task, undo=undo, leaves=leaves) for task in tasks]


def convert(number: int, seats: Sequence[Seat], free_number: int) -> list[Task]:
    """One new member at a time, so that the primary serves one copy at a time."""
    switch = [
        Task("shape_become_set", number),
        Task("shape_restart", number),
        Task("shape_initiate", number, seats[0]),
    ]
    back = [Task("shape_become_standalone", number), Task("shape_restart", number)]
    tasks = [Task("shape_trial", number), Task("shape_drain", number), *_guarded(switch, back)]
    tasks.append(Task("shape_await_first_primary", number, leaves=CONVERTED))
    for new, seat in enumerate(seats[1:], free_number):
        tasks += _join(new, seat, CONVERTED)
    return tasks


def add(number: int, seat: Seat) -> list[Task]:
    return [*_join(number, seat), Task("shape_follow_priorities", number)]


def _join(number: int, seat: Seat, leaves: str = "") -> list[Task]:
    first = seat if seat.arbiter else LEARNER
    tasks = [
        Task("shape_place", number, seat),
        Task("shape_launch", number, first),
        Task("shape_seat", number, first),
        Task("shape_sync", number),
        Task("shape_seat", number, seat),
    ]
    return _guarded(tasks, _unjoin(number), leaves)


def _unjoin(number: int) -> list[Task]:
    return [Task("shape_seat", number), Task("shape_discard", number)]


def move(old: int, member: MemberView, new: int, overlaps: bool) -> list[Task]:
    """The old member goes only once the new one has all the data. See `shape.may_overlap`."""
    joining, (*leaving, discard) = _join(new, member.seat), remove(old, member)
    if not member.is_seated:
        return [*leaving, discard]  # An earlier move got this far.
    back = Task("shape_seat", old, member.seat)
    if overlaps:
        tasks = [*joining, *_guarded(leaving, [back, *_unjoin(new)])]
    else:
        # An arbiter has nothing to sync, and cannot be in the set beside the old one.
        ready = 2 if member.seat.arbiter else len(joining) - 1
        before, after = joining[:ready], joining[ready:]
        if member.why_not_serving:
            leaves = (
                f"The old member has left the set. Give member {new} its seat: {member.seat.description}."
            )
            tasks = [*before, *_guarded(leaving, _unjoin(new)), *_guarded(after, leaves=leaves)]
        else:
            tasks = [*before, *_guarded([*leaving, *after], [*_unjoin(new), back])]
    return [*tasks, discard, Task("shape_tell_moved", new), Task("shape_follow_priorities", new)]


def replace_router(old: int, new: int) -> list[Task]:
    starting = [Task("shape_place", new, Seat()), Task("shape_launch", new, Seat())]
    ending = [Task("shape_discard", old), Task("shape_tell_moved", new)]
    return [*_guarded(starting, [Task("shape_discard", new)]), *ending]


def change(number: int, present: Seat, wanted: Seat) -> list[Task]:
    tasks = [Task("shape_reroute", number)] if wanted.votes < present.votes else []
    if wanted.delay < present.delay:
        tasks += [
            Task("shape_seat", number, replace(LEARNER, delay=wanted.delay)),
            Task("shape_sync", number),
        ]
    tasks.append(Task("shape_seat", number, wanted))
    return [*_guarded(tasks, [Task("shape_seat", number, present)]), Task("shape_follow_priorities", number)]


def remove(number: int, member: MemberView) -> list[Task]:
    tasks = []
    if member.seat.serves_clients and not member.why_not_serving:
        # Hidden first, so that no new cursor opens while the open ones finish.
        tasks += [Task("shape_seat", number, replace(member.seat, priority=0, hidden=True))]
    tasks += [Task("shape_await_capture", number)]
    tasks += [Task("shape_drain", number), Task("shape_reroute", number), Task("shape_seat", number)]
    undo = [Task("shape_seat", number, member.seat)] if member.is_seated else []
    leaves = "It has left the set, but its files are still there. Remove it again."
    return [*_guarded(tasks, undo), Task("shape_discard", number, leaves=leaves)]


def resync(number: int, seat: Seat, keeps_vote: bool) -> list[Task]:
    """It gives up its vote first, if it can: an emptied voter would forget writes that it has confirmed."""
    reseat = Task("shape_seat", number, seat)
    # A delayed member holds its writes back for as long as it has its old data.
    meanwhile = seat if keeps_vote else replace(LEARNER, delay=seat.delay)
    prepare = [
        Task("shape_await_capture", number),
        Task("shape_reroute", number),
        Task("shape_seat", number, meanwhile),
        Task("shape_drain", number),
    ]
    sync = [
        Task("shape_set_aside", number, meanwhile),
        Task("shape_make_room", number),
        *([Task("shape_seat", number, LEARNER)] if seat.delay else []),
        Task("shape_sync", number),
    ]
    leaves = f"It has synced, but is hidden and has no vote. Change it back to: {seat.description}."
    return [
        *_guarded(prepare, [reseat]),
        *_guarded(sync, [Task("shape_put_back", number, seat), reseat]),
        *_guarded([Task("shape_discard_aside", number), reseat], leaves=leaves),
        Task("shape_follow_priorities", number),
    ]


def resize(numbers: Sequence[int]) -> list[Task]:
    leaves = "The members' oplogs may differ in size now. Resize again once the cause is mended."
    resizes = [Task("shape_resize_oplog", number, leaves=leaves) for number in numbers]
    return [Task("shape_await_capture", numbers[0]), *resizes]
