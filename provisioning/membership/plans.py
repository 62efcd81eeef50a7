"""The tasks of each membership change, in order, and the tasks that undo them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from msgspec import structs

from provisioning.domain.layout import MemberConfig
from provisioning.domain.observation import MemberView
from provisioning.engine.steps import Step, Task
from provisioning.membership import convert, join, leave, move, oplog, place, reconfigure, resize, resync
from provisioning.membership.rules.reconfig import SYNCING_CONFIG
from provisioning.membership.state import MemberTask

CONVERTED = (
    "The database is a replica set now, with a new connection string and all its data, but with fewer "
    "members than you asked for. Add the others on the Members page."
)


def _task(step: Step[MemberTask], number: int, conf: MemberConfig | None = None, leaves: str = "") -> Task:
    return Task(step, MemberTask(number, conf, leaves))


def _guarded(tasks: Sequence[Task], undo: Sequence[Task] = (), leaves: str = "") -> list[Task]:
    return [
        Task(task.step, structs.replace(cast(MemberTask, task.state), leaves=leaves), undo) for task in tasks
    ]


def convert_plan(number: int, confs: Sequence[MemberConfig], free_number: int) -> list[Task]:
    """Plans a conversion, with one new member at a time, so that the primary serves one copy at a time."""
    switch = [
        _task(convert.become_set, number),
        _task(convert.restart, number),
        _task(convert.initiate, number, confs[0]),
    ]
    back = [_task(convert.become_standalone, number), _task(convert.restart, number)]
    tasks = [_task(convert.try_as_set, number), _task(leave.drain_work, number), *_guarded(switch, back)]
    tasks.append(_task(convert.await_primary, number, leaves=CONVERTED))
    for new, conf in enumerate(confs[1:], free_number):
        tasks += _join(new, conf, CONVERTED)
    return tasks


def add_plan(number: int, conf: MemberConfig) -> list[Task]:
    return [*_join(number, conf), _task(reconfigure.follow_priorities, number)]


def _join(number: int, conf: MemberConfig, leaves: str = "") -> list[Task]:
    first = conf if conf.arbiter else SYNCING_CONFIG
    tasks = [
        _task(place.place, number, conf),
        _task(join.launch, number, first),
        _task(reconfigure.configure, number, first),
        _task(join.sync, number),
        _task(reconfigure.configure, number, conf),
    ]
    return _guarded(tasks, _unjoin(number), leaves)


def _unjoin(number: int) -> list[Task]:
    return [_task(reconfigure.configure, number), _task(leave.discard, number)]


def move_plan(old: int, member: MemberView, new: int, overlaps: bool) -> list[Task]:
    """Plans a move. The old member goes only once the new one has all the data: see `may_overlap`."""
    joining, (*leaving, discard) = _join(new, member.conf), remove_plan(old, member)
    if not member.is_in_config:
        return [*leaving, discard]  # An earlier move got this far.
    back = _task(reconfigure.configure, old, member.conf)
    if overlaps:
        tasks = [*joining, *_guarded(leaving, [back, *_unjoin(new)])]
    else:
        # An arbiter has nothing to sync, and cannot be in the set beside the old one.
        ready = 2 if member.conf.arbiter else len(joining) - 1
        before, after = joining[:ready], joining[ready:]
        if member.why_not_serving:
            leaves = (
                "The old member has left the set. "
                f"Give member {new} the old member's votes and priority: {member.conf.description}."
            )
            tasks = [*before, *_guarded(leaving, _unjoin(new)), *_guarded(after, leaves=leaves)]
        else:
            tasks = [*before, *_guarded([*leaving, *after], [*_unjoin(new), back])]
    return [*tasks, discard, _task(move.record_move, new), _task(reconfigure.follow_priorities, new)]


def replace_router(old: int, new: int) -> list[Task]:
    starting = [_task(place.place, new, MemberConfig()), _task(join.launch, new, MemberConfig())]
    ending = [_task(leave.discard, old), _task(move.record_move, new)]
    return [*_guarded(starting, [_task(leave.discard, new)]), *ending]


def change_plan(number: int, present: MemberConfig, wanted: MemberConfig) -> list[Task]:
    tasks = [_task(leave.reroute, number)] if wanted.votes < present.votes else []
    if wanted.delay < present.delay:
        tasks += [
            _task(reconfigure.configure, number, replace(SYNCING_CONFIG, delay=wanted.delay)),
            _task(join.sync, number),
        ]
    tasks.append(_task(reconfigure.configure, number, wanted))
    return [
        *_guarded(tasks, [_task(reconfigure.configure, number, present)]),
        _task(reconfigure.follow_priorities, number),
    ]


def remove_plan(number: int, member: MemberView) -> list[Task]:
    # Before it is hidden, which makes drivers drop it, and its open cursors with it.
    tasks = [_task(leave.drain_work, number)]
    if member.conf.serves_clients and not member.why_not_serving:
        tasks += [_task(reconfigure.configure, number, replace(member.conf, priority=0, hidden=True))]
    tasks += [_task(oplog.await_capture, number)]
    tasks += [
        _task(leave.reroute, number),
        _task(reconfigure.configure, number),
    ]
    undo = [_task(reconfigure.configure, number, member.conf)] if member.is_in_config else []
    leaves = "The member has left the replica set, but its files are still there. Remove it again."
    return [*_guarded(tasks, undo), _task(leave.discard, number, leaves=leaves)]


def resync_plan(number: int, conf: MemberConfig, keeps_vote: bool) -> list[Task]:
    """Plans a resync. The vote goes first, if it can: an emptied voter would forget confirmed writes."""
    reconfigure_task = _task(reconfigure.configure, number, conf)
    # A delayed member holds its writes back for as long as it has its old data.
    meanwhile = conf if keeps_vote else replace(SYNCING_CONFIG, delay=conf.delay)
    prepare = [
        _task(oplog.await_capture, number),
        _task(leave.drain_work, number),
        _task(leave.reroute, number),
        _task(reconfigure.configure, number, meanwhile),
    ]
    sync = [
        _task(resync.set_aside, number, meanwhile),
        _task(resync.make_room, number),
        *([_task(reconfigure.configure, number, SYNCING_CONFIG)] if conf.delay else []),
        _task(join.sync, number),
    ]
    leaves = f"The member has synced, but is hidden and has no vote. Change it back to: {conf.description}."
    return [
        *_guarded(prepare, [reconfigure_task]),
        *_guarded(sync, [_task(resync.put_back, number, conf), reconfigure_task]),
        *_guarded([_task(resync.discard_aside, number), reconfigure_task], leaves=leaves),
        _task(reconfigure.follow_priorities, number),
    ]


def resize_plan(numbers: Sequence[int]) -> list[Task]:
    leaves = "The members' oplogs may differ in size now. Resize again once the cause is fixed."
    resizes = [_task(resize.resize_oplog, number, leaves=leaves) for number in numbers]
    return [_task(oplog.await_capture, numbers[0]), *resizes]
