"""Operations as the first release stored them, at each of its steps, through the migration to plans.

The memories, params and reports here have that release's names, and no rename applies to them.
"""

from copy import deepcopy
from importlib import import_module
from uuid import uuid4

import msgspec
import pytest
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from provisioning.backups.jobs import types as backup_jobs
from provisioning.drivers.job_types import Progress
from provisioning.engine import workflows
from provisioning.engine.memory import Memory, State
from provisioning.engine.run import Run
from provisioning.engine.steps import STEPS
from provisioning.imports.jobs.types import IMPORT
from provisioning.models import Database, Deployment, Operation
from provisioning.restores.jobs.types import CLONE
from provisioning.runtime import members
from provisioning.sharding.jobs.types import SHARD_COLLECTION
from tests.support.engine import advanced
from tests.support.rows.databases import make_database, make_host, make_operation

pytestmark = pytest.mark.django_db

RELEASED_STEPS = """
backup_choose backup_copy backup_end backup_reroute backup_start backup_tidy clone_fill cluster_join
cluster_next_part cluster_shard_collection cluster_switch_balancer copy_in_install copy_in_load
copy_in_ready create_abandon create_elect create_initiate create_install create_login create_ready
create_start create_verify delete_choose_copy delete_close_cluster delete_members delete_open_backup
delete_stop delete_unbacked download_prepare drill_run host_lost index_build index_compare options_apply
options_check options_trial options_undo plan_resize plan_store plan_undo rehearsal_change
rehearsal_restore rehearsal_tidy restore_await_copies restore_await_oplog restore_choose_host
restore_install restore_prepare restore_seed restore_spread roll_await_fcv roll_await_index_builds
roll_await_primary roll_check roll_check_clients roll_decide roll_end roll_install roll_next_hop
roll_prepare_hand_over roll_raise_fcv roll_reroute roll_start roll_step_down roll_stop roll_trial
roll_unbacked roll_verify sandbox_abandon sandbox_await sandbox_drop sandbox_last_backup sandbox_login
sandbox_ready shape_await_capture shape_await_first_primary shape_become_set shape_become_standalone
shape_check shape_discard shape_discard_aside shape_drain shape_end shape_follow_priorities
shape_handed_over shape_initiate shape_launch shape_make_room shape_place shape_put_back shape_reroute
shape_resize_oplog shape_restart shape_seat shape_set_aside shape_sync shape_tell_moved shape_trial
shard_abandon shard_seat shared_adopt
"""

ID, A, B = str(uuid4()), "127.0.0.1:1", "127.0.0.2:1"
AT = "2026-01-02T03:04:05.678000+00:00"
SIZE = {"memory_mb": 512, "cpu_weight": 100, "io_mb_per_second": 0}
CHANGE = {"version": "8.0.4", "from": "6.0.20"}
MEMBER = {"number": 0, "address": A}
CONFIG = {"priority": 1, "votes": 1, "hidden": False, "arbiterOnly": False, "secondaryDelaySecs": 0}
CHOICES = {"changes": {"slowms": 5}, "choices": {"live": {"slowms": 5}}}
PARAMS = {
    "create": {},
    "change_version": CHANGE | {"accept_irreversible": True, "take_backup": True, "begin_by": AT},
    "finalize_version": {"take_backup": True},
    "restart": CHOICES | {"options": {"quiet": True}},
    "step_down": {},
    "change_tls": {"tls": "required", "from": "off", "accept_disconnects": True},
    "delete": {},
    "backup": {"occasion": "scheduled"},
    "restore": {"source": ID, "backup": ID, "at": AT},
    "drill": {"backup": ID},
    "prepare_download": {"backup": ID},
    "clone": {"source": ID, "after": ID},
    "copy_in": {"by_operator": False},
    "rehearse": CHANGE,
    "convert": {"plan": "production", "members": [CONFIG]},
    "add_member": {"config": CONFIG},
    "remove_member": MEMBER,
    "change_member": MEMBER | {"config": {"priority": 2.0}},
    "resync_member": MEMBER | {"part": "shard0"},
    "resize_oplog": {"size_mb": 2000},
    "move_member": MEMBER | {"host": "a-host"},
    "change_plan": {"plan": "large", "from_plan": "production"},
    "set_options": CHOICES,
    "add_shard": {},
    "shard_collection": {"collection": "orders", "key": [["region", 1], ["_id", "hashed"]]},
    "switch_balancer": {"enabled": False},
    "build_index": {"collection": "orders", "name": "a_1", "keys": [["a", 1]], "spec": "{key: {a: 1}}"},
}
# What only the engine or the order of steps needed, and the plan now holds.
OBSOLETE = {
    "holds_writes",
    "then",
    "otherwise",
    "return_to",
    "after_index_builds",
    "ending",
    "hosts_done",
    "at_work_at",
}

HOPS = [
    {"version": "7.0.34", "raise_fcv": None, "tls": None},
    {"version": "8.0.4", "raise_fcv": "7.0", "tls": None},
]
WATCH = {"began_at": 1.0, "ended_at": 2.0, "writes": 9, "longest_gap": 0.1, "errors": 0, "error_samples": []}
PLANNED = {"hops": HOPS, "generation": 3, "vacate": "", "mending": True, "descends": True, "home": "host.a"}
ROLLING = PLANNED | {
    "moves": 2,
    "raising_to": "6.0",
    "back_at": {B: 5.0},
    "drained_seconds": {A: 1.5},
    "balancer_rests": True,
    "quickened": True,
    "canary_started_at": 1.0,
    "canary_tls": True,
    "began_at": 1.0,
    "first_term": 4,
    "watches": [WATCH],
    "away_since": {A: 6.0},
    "member_seconds": {B: 2.0},
}
DRAINED = {"part": "", "draining_since": 5.0, "note": "Waited."}
RESTART = DRAINED | {"address": A, "rerouted_at": {B: 1.0}, "stopped_at": 6.0, "led": True, "was_lost": True}
RESTART |= {"log_size": 70, "starts": 1, "heard_at": 7.0, "back_at": 8.0}
STEPDOWN = DRAINED | {"primary": A, "successor": B, "asked_at": 6.0, "nudged_at": 7.0}
TURNED = {"turned": {"state": "cancelled", "reason": "It was cancelled."}, "ending": True}
ENDED = {"verdict": {"state": "succeeded", "reason": ""}, "ending": True, "ended_at": 9.0}
CALLED = {"hops": HOPS[:1], "vacate": A, "moves": 1, "return_to": "shape_handed_over"}
COPYING = {"occasion": "requested", "then": "", "otherwise": "", "member": ID, "address": A, "primary": B}
COPYING |= {"version": "7.0.34", "holds_writes": True}
UNBACKED = COPYING | {"failure": "No room.", "code": "backup_damaged"}
SEEDED = {"is_seeded": True}
ABANDONED = {"failure": "No room. Delete this database, and try again."}
OPTIONS = {"before": {"values": {"slowms": 100}, "choices": {}}, "values": {"slowms": 5}, "told": [A]}
SEAT = {"priority": 0, "votes": 0, "hidden": True, "arbiter": False, "delay": 60}
NOTES = {"starts": 2, "host": "a-host", "rerouted_at": {B: 1.0}, "began_at": 1.0, "at_work_at": 2.0}
NOTES |= {"position": 7, "refusals": 1, "is_told": True, "draining_since": 5.0, "note": "Waited."}
SHAPE = {"served_by": [A], "handovers": 1, "stopped_at": 1.0, "pause_seconds": 0.5, "has_room_for_both": True}
UNDOING = {"failure": "No room.", "state": "rolled_back", "leaves": "As before.", "is_old_data_gone": True}


def agenda(*steps, **more):
    def task(step, *undo):
        return {"step": step, "number": 0, "seat": SEAT, "undo": list(undo), "leaves": ""}

    return {"shape": SHAPE | more | {"tasks": [task(step, task("shape_put_back")) for step in steps]}}


def case(kind, step, memory, plan, on="replica_set", **params):
    """`plan` has each frame's tasks, as `outline` words them. A * stands for `step`."""
    return pytest.param(kind, step, memory, plan.replace("*", step), on, params, id=f"{kind}-{on}-{step}")


def each(kind, steps, memory, plan, **more):
    return [case(kind, step, memory, plan, **more) for step in steps.split()]


def along(kind, steps, memory, last, **more):
    """Makes a case of each of those steps, which the later ones and `last` follow."""
    steps = steps.split()
    return [case(kind, s, memory, " ".join([*steps[n:], last]), **more) for n, s in enumerate(steps)]


HOP, ROLL = "roll_next_hop roll_decide", "roll_check / {} >roll_end !roll_end"
DECIDING = ROLL.format(f"roll_decide {HOP}")
RESTARTS = "roll_reroute roll_stop roll_start roll_verify"
STEPDOWNS = "roll_prepare_hand_over roll_step_down roll_await_primary"
BACKUPS = "backup_choose backup_reroute backup_copy backup_tidy"
ROLL_CASES = [
    *(case(kind, "roll_check", {}, "*") for kind in ("change_version", "restart", "step_down", "change_tls")),
    case("change_version", "roll_install", PLANNED, ROLL.format(f"* roll_trial roll_back_up {HOP} {HOP}")),
    case("restart", "roll_trial", PLANNED | {"hops": HOPS[:1]}, ROLL.format(f"* {HOP}")),
    *each(
        "finalize_version",
        BACKUPS,
        PLANNED | {"hops": HOPS[1:], "backup": COPYING},
        ROLL.format(f"roll_back_up {HOP}") + " / * !roll_unbacked",
    ),
    case("change_version", "roll_unbacked", PLANNED | {"backup": UNBACKED}, ROLL.format(f"* {HOP} {HOP}")),
    *each(
        "change_version",
        "roll_next_hop roll_check_clients roll_raise_fcv roll_await_fcv",
        ROLLING,
        ROLL.format(f"* roll_decide {HOP}"),
    ),
    case("change_version", "roll_decide", ROLLING, DECIDING),
    case("change_tls", "roll_decide", ROLLING | TURNED, DECIDING),
    case("change_version", "roll_await_index_builds", ROLLING, f"{DECIDING} / * >roll_decide"),
    case(
        "finalize_version",
        "roll_await_index_builds",
        PLANNED | {"hops": HOPS[1:], "after_index_builds": "roll_next_hop"},
        ROLL.format(HOP) + " / * >roll_next_hop",
    ),
    *each("change_version", RESTARTS, ROLLING | {"move": RESTART}, f"{DECIDING} / * >roll_decide"),
    *each("change_tls", RESTARTS, ROLLING | TURNED | {"move": RESTART}, f"{DECIDING} / * >roll_decide"),
    *each("change_version", STEPDOWNS, ROLLING | {"move": STEPDOWN}, f"{DECIDING} / * >roll_decide"),
    case("change_version", "roll_end", ROLLING | ENDED, "*"),
    case("restart", "roll_end", ENDED, "*"),
    case("restart", "host_lost", ROLLING | {"move": RESTART}, "roll_check"),
]

SHAPING = "shape_check / {} >shape_end !shape_end"
SEATING, RETURN = agenda("shape_seat", "shape_discard"), ">shape_handed_over !shape_handed_over"
SEATED = SHAPING.format("shape_seat shape_discard")
HANDING = f"{SEATED} / roll_called {RETURN} / roll_decide >roll_end !roll_end"
AGENDA_STEPS = {
    "convert": "trial become_set become_standalone restart initiate await_first_primary",
    "add_member": "place launch seat sync follow_priorities",
    "remove_member": "await_capture drain reroute discard",
    "resync_member": "set_aside make_room discard_aside put_back",
    "move_member": "tell_moved",
    "resize_oplog": "resize_oplog",
}
MEMBERSHIP_CASES = [
    case("change_member", "shape_check", {}, "*"),
    case("convert", "shape_check", {"shape": {"served_by": [A]}}, "*"),
    *(
        case(kind, step, agenda(step, "shape_sync", **more) | {"move": NOTES}, SHAPING.format("* shape_sync"))
        for kind, names in AGENDA_STEPS.items()
        for step in (f"shape_{name}" for name in names.split())
        for more in ({}, UNDOING)
    ),
    case("remove_member", "roll_decide", SEATING | CALLED, HANDING),
    case("remove_member", "roll_await_index_builds", SEATING | CALLED, f"{HANDING} / * >roll_decide"),
    *each("move_member", STEPDOWNS, SEATING | CALLED | {"move": STEPDOWN}, f"{HANDING} / * >roll_decide"),
    case("resync_member", "roll_end", SEATING | CALLED | TURNED | ENDED, f"{SEATED} / * {RETURN}"),
    case("move_member", "shape_handed_over", SEATING | CALLED | ENDED, SHAPING.format("* shape_discard")),
    case("move_member", "host_lost", SEATING | CALLED | {"move": STEPDOWN}, SEATED),
    *(case("convert", "shape_end", agenda(**more), "*") for more in ({}, UNDOING)),
]

FORM, LOGIN = "create_start create_initiate create_elect", "create_login create_verify"
PART, ROUTERS = f"{FORM} cluster_next_part", "create_start cluster_next_part"
JOINED = f"cluster_join {LOGIN}"
EMPTY = f"{FORM} {LOGIN}"
FILLED = f"create_start restore_await_copies create_initiate create_elect {LOGIN}"
PREPARING = "create_install restore_prepare restore_await_oplog restore_choose_host restore_install"
IMPORTING = "copy_in_load copy_in_ready"
CREATE_CASES = [
    *along("create", f"create_install {EMPTY}", {}, "create_ready"),
    *along("create", f"create_start {LOGIN}", {"starts": {"0": 1}}, "create_ready", on="standalone"),
    case("create", "create_ready", {}, "*"),
    case("create", "create_abandon", ABANDONED, "*"),
    case("create", "host_lost", {}, f"create_install {EMPTY} create_ready"),
    case("create", "create_verify", {}, "* shared_adopt", on="standalone", recovers=ID),
    case("restore", "shared_adopt", SEEDED | {"lost": ["a"]}, "*", on="standalone", recovers=ID),
    case("create", "create_start", {}, f"{PART} {PART} {ROUTERS} {JOINED} create_ready", on="sharded"),
    *along(
        "create", PART, {"parts": ["shard0", "routers"]}, f"{ROUTERS} {JOINED} create_ready", on="sharded"
    ),
    *along("restore", ROUTERS, {"parts": ["routers"]}, f"{JOINED} clone_fill create_ready", on="sharded"),
    *along("restore", f"{JOINED} clone_fill", {"parts": []}, "create_ready", on="sharded"),
    *each("restore", f"{PREPARING} host_lost", {"marked_at": 1.0}, "restore_prepare"),
    case("restore", "restore_seed", {}, f"* restore_spread {FILLED} create_ready"),
    *along("restore", f"restore_spread {FILLED}", SEEDED | {"copying_at": 1.0}, "create_ready"),
    case("restore", "clone_fill", SEEDED, "create_ready"),
    *along("clone", f"{EMPTY} clone_fill", {}, "create_ready"),
    case("copy_in", "copy_in_install", {}, f"{IMPORTING} create_ready"),
    *along("copy_in", f"create_verify {IMPORTING}", {}, "create_ready"),
    case("create", "create_install", {}, "sandbox_await sandbox_login sandbox_ready", on="sandbox"),
    *along("copy_in", f"sandbox_await sandbox_login {IMPORTING}", {}, "sandbox_ready", on="sandbox"),
    *each("clone", "sandbox_await sandbox_login restore_install", {}, "restore_prepare", on="sandbox"),
    case("clone", "clone_fill", {"has_login": True}, "* sandbox_ready", on="sandbox"),
    *each("clone", "create_ready sandbox_ready", {"has_login": True}, "sandbox_ready", on="sandbox"),
    case("clone", "sandbox_abandon", ABANDONED, "*", on="sandbox"),
]

REMOVAL = "delete_open_backup delete_members"
BACKING_UP = {"backup": COPYING}
DELETE_CASES = [
    *along("delete", "delete_choose_copy delete_stop", {}, f"delete_back_up_files {REMOVAL}"),
    *each(
        "delete",
        "backup_copy backup_tidy",
        BACKING_UP,
        f"delete_back_up_files {REMOVAL} / * !delete_unbacked",
    ),
    case("delete", "delete_unbacked", {"backup": UNBACKED}, f"* {REMOVAL}"),
    case("delete", "delete_open_backup", BACKING_UP, REMOVAL),
    case("delete", "delete_members", {}, "*"),
    *each(
        "delete",
        "delete_choose_copy delete_close_cluster",
        {},
        f"delete_close_cluster {REMOVAL}",
        on="sharded",
    ),
    case(
        "delete",
        "backup_choose",
        BACKING_UP,
        f"delete_close_cluster {REMOVAL} / * !delete_unbacked",
        on="sharded",
    ),
    case("delete", "sandbox_last_backup", {}, "* sandbox_drop", on="sandbox"),
    case(
        "delete",
        "backup_copy",
        BACKING_UP,
        "sandbox_last_backup sandbox_drop / * !delete_unbacked",
        on="sandbox",
    ),
    case("delete", "sandbox_drop", BACKING_UP, "*", on="sandbox"),
]

NEW_SHARD, JOINING = {"shard": "shard0", "parts": ["shard0"]}, "cluster_join shard_finish"
OTHER_CASES = [
    *(case("add_shard", "shard_seat", old, "*", on="sharded") for old in ({}, NEW_SHARD)),
    *along("add_shard", f"create_install {PART}", NEW_SHARD, JOINING, on="sharded"),
    case("add_shard", "cluster_join", NEW_SHARD | {"parts": []}, JOINING, on="sharded"),
    case("add_shard", "shard_abandon", NEW_SHARD | {"failure": "No room."}, "*", on="sharded"),
    case("add_shard", "shard_abandon", {"shard": "shard0"}, "* shard_seat", on="sharded"),
    case("shard_collection", "cluster_shard_collection", {}, "*", on="sharded"),
    case("switch_balancer", "cluster_switch_balancer", {}, "*", on="sharded"),
    case("backup", "backup_start", {}, "*"),
    *each("backup", BACKUPS, BACKING_UP, "*"),
    case("backup", "backup_end", {"backup": COPYING | {"checked": "All there."}}, "backup_tidy"),
    case("backup", "backup_end", {"backup": {"occasion": "scheduled", "failure": "Late."}}, "backup_choose"),
    case("drill", "drill_run", {}, "*"),
    case("prepare_download", "download_prepare", {}, "*"),
    *each("build_index", "index_build index_compare", {}, "*"),
    *each("set_options", "options_check options_trial options_apply", OPTIONS, "*"),
    case("set_options", "options_undo", OPTIONS | {"turned": "Late.", "ending": True, "undone": [A]}, "*"),
    *along("change_plan", "plan_store plan_resize", {"before": SIZE}, "plan_verify"),
    *each("change_plan", "plan_resize plan_undo", {"before": SIZE, "failure": "Late."}, "plan_undo"),
    *along("rehearse", "rehearsal_restore rehearsal_change", {}, "rehearsal_tidy"),
    case("rehearse", "rehearsal_tidy", ENDED, "*"),
]
CASES = [*ROLL_CASES, *MEMBERSHIP_CASES, *CREATE_CASES, *DELETE_CASES, *OTHER_CASES]


@pytest.fixture(scope="module")
def migrate():
    """Runs the migration with the models of its day, and returns the operation as it then is."""
    apps = MigrationLoader(None).project_state(("provisioning", "0025_workflows")).apps
    workflows.load()

    def run(operation):
        import_module("provisioning.migrations.0026_plans").forwards(apps, None)
        import_module("provisioning.migrations.0031_encrypted_backups").skip_reroute(apps, None)
        return Operation.objects.get(pk=operation.pk)

    return run


@pytest.fixture
def database(team):
    """A replica set whose create has succeeded, without the columns that the migration fills."""
    database = make_database(team)
    Database.objects.update(has_served=False)
    database.deployment.members.filter(number=0).update(id=ID, address=A)
    released(database, "create", "create_ready", state="succeeded")
    return database


def released(database, kind, step, memory=(), **fields):
    usual = {"state": "running", "started_at": timezone.now(), "params": PARAMS[kind]}
    return make_operation(database, kind, step, memory=deepcopy(dict(memory)), **usual | fields)


def outline(memory):
    """Words each frame: its tasks, then where its caller goes on after a success (>) and otherwise (!)."""

    def words(frame):
        yield from (task.step for task in frame.tasks)
        yield from (sign + step for sign, step in ((">", frame.then), ("!", frame.otherwise)) if step)

    return " / ".join(" ".join(words(frame)) for frame in memory.frames)


def holds(decoded, stored):
    if isinstance(stored, dict):
        return all(name in decoded and holds(decoded[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(decoded) == len(stored) and all(map(holds, decoded, stored))
    return decoded == stored or (stored == AT and decoded == AT.replace("+00:00", "Z"))


def assert_decodes_whole(task):
    """Decoding ignores an unknown key, so a renamed field would lose its value without an error."""
    state = msgspec.convert(task.state, STEPS[task.step].state_type or State)
    decoded = msgspec.json.decode(msgspec.json.encode(state))
    kept = {name: value for name, value in task.state.items() if name not in OBSOLETE}
    assert holds(decoded, kept), (task.step, kept, decoded)
    for undo in task.undo:
        assert_decodes_whole(undo)


def test_the_cases_cover_every_released_step_and_kind():
    assert {each.values[1] for each in CASES} == set(RELEASED_STEPS.split())
    assert {each.values[0] for each in CASES} == set(PARAMS)


@pytest.mark.parametrize(("kind", "step", "memory", "plan", "on", "params"), CASES)
def test_an_operation_goes_on_from_its_step(migrate, database, kind, step, memory, plan, on, params):
    Deployment.objects.update(topology="standalone" if on == "sandbox" else on)
    if on == "sharded":
        for number, part in enumerate(("routers", "shard0", "config")):
            database.deployment.members.filter(number=number).update(part=part)
    stored = released(database, kind, step, memory, on_sandbox=on == "sandbox", params=PARAMS[kind] | params)

    operation = migrate(stored)

    run = Run(None, operation)
    assert outline(run.memory) == plan.replace("backup_reroute", "backup_choose")
    assert operation.step == ("host_lost" if step == "host_lost" else run.step.name)
    for frame in run.memory.frames:
        for task in frame.tasks:
            assert_decodes_whole(task)
    for caller, frame in zip(run.memory.frames, run.memory.frames[1:], strict=False):
        for name in filter(None, (frame.then, frame.otherwise)):
            assert STEPS[name].state_type is STEPS[caller.tasks[0].step].state_type
    assert run.step.on(run)
    # A stepdown inside a change of membership does not end the change.
    assert run.memory.is_ending == ("ending" in memory and "shape" not in memory)
    assert run.memory.is_rolling_back == ("turned" in memory and "shape" not in memory)


@pytest.mark.parametrize("kind", PARAMS)
def test_params_decode_whole(kind):
    operation = Operation(kind=kind, params=PARAMS[kind])
    params = workflows.workflow_of(operation).params.of(operation)
    assert msgspec.json.decode(msgspec.json.encode(params.as_json())) == PARAMS[kind]


STORED = {"consistent_at": AT, "file_bytes": 9, "stored_bytes": 3, "sha256": "ab"}
LISTED = STORED | {"collections": {"orders": ["_id_"]}}


@pytest.mark.parametrize(
    ("job", "result"),
    [
        (backup_jobs.BACKUP, STORED),
        (backup_jobs.BACKUP, LISTED | {"fcv": "7.0", "position": None, "locked_seconds": 0.1}),
        (backup_jobs.SANDBOX_BACKUP, LISTED | {"checked": "All there."}),
        (backup_jobs.RESTORE, {"checked": "All there.", "version": "7.0.34", "options": {}}),
        (backup_jobs.DOWNLOAD, {"folder": "f", "parts_sha256": "ab", "sha256": "cd", "bytes": 3}),
        (CLONE, {"checked": "All there."}),
        (IMPORT, {"checked": "All there."}),
        (SHARD_COLLECTION, {}),
    ],
)
def test_the_report_of_a_job_that_outlived_the_upgrade_decodes_whole(job, result):
    report = {"stages": [["copy", "Copy the files"]], "ending": {"result": result}}
    progress = msgspec.convert(report, Progress[job.result])
    assert holds(msgspec.json.decode(msgspec.json.encode(progress)), report)


@pytest.mark.parametrize(
    ("kind", "step", "memory", "state", "reason"),
    [
        ("create", "create_abandon", ABANDONED, "failed", ABANDONED["failure"]),
        ("add_member", "shape_end", agenda(**UNDOING), "rolled_back", "No room. As before."),
        ("backup", "backup_end", {"backup": UNBACKED}, "failed", "No room."),
        ("backup", "backup_end", {"backup": COPYING | {"checked": "All there."}}, "succeeded", "All there."),
        ("drill", "host_lost", {}, "failed", "has been decommissioned or removed. Try again."),
        ("restore", "host_lost", SEEDED, "failed", "removed. Delete this database, and try again."),
    ],
)
def test_an_operation_ends_as_the_release_would_have_ended_it(
    migrate, database, monkeypatch, kind, step, memory, state, reason
):
    # No server is started, so the Unix user that would run it need not exist.
    monkeypatch.setattr(members, "member_user", lambda: None)
    operation = advanced(migrate(released(database, kind, step, memory)), ["operations", make_host().queue])
    assert operation.state == state
    assert operation.reason.endswith(reason)


def test_a_failure_in_a_change_of_membership_leads_to_its_tasks_undo(migrate, database):
    memory = Memory.of(migrate(released(database, "add_member", "shape_seat", SEATING | {"move": {}})))
    assert [(task.step, task.state["conf"]) for task in memory.task.undo] == [("shape_put_back", SEAT)]


def test_a_step_keeps_its_hosts_its_tries_and_its_deadline(migrate, database):
    progress = {"hosts_done": {"restore_spread": ["a"]}, "tries": {"restore_seed": 2}, "stages_shown": 3}
    where = {"queue": "host.b", "deadline_at": timezone.now()}
    operation = migrate(released(database, "restore", "restore_spread", SEEDED | progress, **where))
    assert holds(msgspec.to_builtins(Memory.of(operation).task), progress)
    assert {name: getattr(operation, name) for name in where} == where


def test_a_roll_goes_home_when_its_backup_ended_on_another_host(migrate, database):
    """The canary has to start where the roll will later look for it."""
    away = {"queue": "operations", "deadline_at": timezone.now()}
    operation = advanced(migrate(released(database, "change_version", "roll_next_hop", PLANNED, **away)))
    assert (operation.step, operation.queue) == ("roll_next_hop", PLANNED["home"])


def test_a_change_of_plan_remembers_its_way_back_and_the_members_that_are_done(migrate, database):
    memory = {"before": SIZE, "resized": {"plan_resize": [0, 1]}}
    operation = migrate(released(database, "change_plan", "plan_resize", memory))
    assert operation.deployment.previous_size == SIZE
    assert Run(None, operation).state.resized == [0, 1]


def test_the_shard_that_is_being_added_is_named_in_its_deployment(migrate, database):
    operation = migrate(released(database, "add_shard", "host_lost", NEW_SHARD))
    assert operation.deployment.joining_shard == NEW_SHARD["shard"]
    assert [task.step for task in Memory.of(operation).task.undo] == ["shard_abandon"]


def test_a_delete_can_undo_what_it_pre_empted(migrate, database):
    """Otherwise a failed delete would reopen the database at one plan's size and another's price."""
    aborted = {"state": "cancelled", "reason": "The database is being deleted."}
    released(database, "change_plan", "plan_resize", {"before": SIZE}, **aborted)
    released(database, "restart", "roll_check", started_at=None, **aborted)
    released(database, "step_down", "roll_end", state="cancelled")

    (undo,) = Memory.of(migrate(released(database, "delete", "delete_stop", {"copy": ID}))).task.undo

    state = msgspec.convert(undo.state, STEPS[undo.step].state_type)
    assert (state.size, state.cancelled, state.was_rolling) == (SIZE, ["change_plan"], False)


def test_what_earlier_deletes_found_moves_to_columns(migrate, database):
    released(database, "delete", "delete_unbacked", {"copy": ID, "did_not_open": True}, state="failed")
    removing = released(database, "delete", "delete_members", {"is_backed_up": True}, state="failed")
    removing.steps.create(name="remove", title="Stop the members and remove their data")

    operation = migrate(released(database, "delete", "delete_choose_copy"))

    row, source = operation.database, operation.deployment.members.get(is_final_source=True)
    assert (row.has_served, row.has_final_backup, row.is_removal_begun) == (True, True, True)
    assert (str(source.pk), source.has_damaged_files) == (ID, True)
    assert operation.step == "delete_members"


@pytest.mark.parametrize(
    ("step", "state", "memory", "deployment", "has_served"),
    [
        ("create_abandon", "failed", ABANDONED, "failed", False),
        ("create_start", "cancelled", {"may_have_finished": True}, "ready", True),
        ("create_start", "cancelled", {"may_have_finished": False}, "failed", False),
        ("shared_adopt", "running", {}, "creating", False),
        # It has taken the sandboxes over, and will not open the deployment a second time.
        ("shared_adopt", "running", {"lost": ["a"]}, "ready", True),
    ],
)
def test_a_database_that_has_served_keeps_its_claim_to_a_last_backup(
    migrate, team, step, state, memory, deployment, has_served
):
    database = make_database(team, state=deployment)
    Database.objects.update(has_served=False)
    stored = released(database, "create", step, memory, state=state, params={"recovers": ID})
    assert migrate(stored).database.has_served == has_served
