"""Moves facts from operations' memory into columns, and gives each unfinished operation its plan.

Memory was one flat mapping, and each step named the next. The plans here are those of this migration's day.
"""

from django.conf import settings
from django.db import migrations

CREATES = ("create", "restore", "clone", "copy_in")
ROLLS = ("change_version", "finalize_version", "restart", "step_down", "change_tls")
UNFINISHED = ("queued", "running", "paused")
STRANDED = ("host_lost", "operation_broken")
PREEMPTED = "The database is being deleted."
RESTART_STEPS = ("roll_reroute", "roll_stop", "roll_start", "roll_verify")
STEPDOWN_STEPS = ("roll_prepare_hand_over", "roll_step_down", "roll_await_primary")
HOP_STEPS = ("roll_next_hop", "roll_check_clients", "roll_raise_fcv", "roll_await_fcv")


def task(step, state=None):
    return {"step": step, "state": state or {}}


def tasks(*steps):
    return [task(step) for step in steps]


def frame(plan, then="", otherwise="", **fields):
    return {"tasks": plan, "then": then, "otherwise": otherwise, **fields}


def failed(reason, code=""):
    return {"state": "failed", "reason": reason, "code": code}


def with_undo(plan, undo):
    return [each | {"undo": [undo]} for each in plan]


def from_step(plan, step, part=None):
    """Drops the tasks before that step, or none if the plan lacks it."""
    places = (n for n, t in enumerate(plan) if t["step"] == step and t["state"].get("part", part) == part)
    return plan[next(places, 0) :]


def backup_frame(step, old, otherwise=""):
    state = old["backup"]
    if step == "backup_end":
        step, state = (
            ("backup_tidy", state) if "member" in state else ("backup_choose", state | {"failure": ""})
        )
    return frame([task(step, state)], otherwise=otherwise)


def roll_frames(step, old, params, called=None):
    state = {name: value for name, value in old.items() if name not in ("shape", "move", "backup")}
    state["repairing"] = state.pop("mending", False)
    if called is None:
        state |= {name: params[name] for name in ("begin_by", "options", "choices") if name in params}
        state |= {name: bool(params.get(name)) for name in ("take_backup", "accept_disconnects")}
        state["from_version"] = params.get("from", "")
    else:
        state |= {"is_called": True, "part": called}
    if "verdict" in state:
        state["verdict"] = state["verdict"] | {"was_refused": old.get("was_refused", False)}
    if step in ("roll_check", "roll_end", *STRANDED):
        return [frame([task("roll_check" if step in STRANDED else step, state)])]
    hops, inner = tasks("roll_next_hop", "roll_decide") * len(old["hops"]), []
    if step in ("roll_install", "roll_trial"):
        backup = ["roll_back_up"] if any(hop["raise_fcv"] for hop in old["hops"]) else []
        plan = from_step(tasks("roll_install", "roll_trial", *backup), step) + hops
    elif step.startswith("backup_"):
        plan, inner = [task("roll_back_up"), *hops], [backup_frame(step, old, "roll_unbacked")]
    elif step == "roll_unbacked":
        plan = [task(step), *hops]
    elif step in HOP_STEPS:
        plan = [task(step), *hops[1:]]
    elif step == "roll_await_index_builds":
        then = old.get("after_index_builds", "roll_decide")
        plan, inner = from_step(hops, then), [frame(tasks(step), then)]
    else:
        plan = hops[1:]
        if step in (*RESTART_STEPS, *STEPDOWN_STEPS):
            inner = [frame([task(step, old["move"])], "roll_decide")]
    root = task("roll_check" if called is None else "roll_called", state)
    return [frame([root]), frame(plan, "roll_end", "roll_end"), *inner]


def member_task(old):
    state = {"number": old["number"], "conf": old["seat"], "leaves": old["leaves"]}
    return task(old["step"], state) | {"undo": [member_task(each) for each in old["undo"]]}


def membership_frames(step, old, params):
    shape, part = old.get("shape", {}), params.get("part", "")
    state = {name: value for name, value in shape.items() if name != "tasks"} | {"part": part}
    if step in ("shape_check", "shape_end") or not shape.get("tasks"):
        return [
            frame([task("shape_end" if step != "shape_check" and "tasks" in shape else "shape_check", state)])
        ]
    plan, inner = [member_task(each) for each in shape["tasks"]], []
    first = plan[0]["state"]
    if step.startswith("roll_") or step == "shape_handed_over":
        first["vacates"] = bool(old["vacate"])
        if step == "shape_handed_over":
            plan[0]["step"] = step
        else:
            inner = roll_frames(step, old, params, called=part)
            inner[0] |= {"then": "shape_handed_over", "otherwise": "shape_handed_over"}
    elif step not in STRANDED:
        first |= old.get("move", {})
        first["starts"] = {str(first["number"]): first["starts"]} if "starts" in first else {}
    undoing = {"result": failed(shape["failure"])} if "failure" in shape else {}
    return [frame([task("shape_check", state)]), frame(plan, "shape_end", "shape_end", **undoing), *inner]


def part_tasks(part):
    steps = (
        "create_start",
        *(() if part == "routers" else ("create_initiate", "create_elect")),
        "cluster_next_part",
    )
    return [task(step, {"part": part}) for step in steps]


def start_tasks(operation, is_seeded):
    topology = operation.deployment.topology
    if operation.on_sandbox:
        return tasks("sandbox_login")
    if topology == "sharded":
        parts = set(operation.deployment.members.values_list("part", flat=True))
        ordered = sorted(parts, key=lambda part: (part == "routers", part != "config", len(part), part))
        plan = [*(each for part in ordered for each in part_tasks(part)), task("cluster_join")]
    else:
        plan = [task("create_start", {"keeps_addresses": is_seeded})]
        if topology != "standalone":
            plan += tasks(*["restore_await_copies"] * is_seeded, "create_initiate", "create_elect")
    return plan + tasks("create_login", "create_verify")


def create_frames(operation, step, old):
    is_sandbox, recovers = operation.on_sandbox, operation.params.get("recovers")
    undo = task("sandbox_abandon" if is_sandbox else "create_abandon")
    if step == undo["step"]:
        cause = old["failure"].removesuffix(" Delete this database, and try again.")
        return [frame([undo], result=failed(cause))]
    last = task("sandbox_ready" if is_sandbox else "create_ready")
    last = task("shared_adopt", {"recovers": recovers, "lost": old.get("lost")}) if recovers else last
    is_seeded = bool(old.get("is_seeded")) or step == "restore_seed"
    if step == "create_ready" or (step == "clone_fill" and is_seeded):
        step = last["step"]
    step = "copy_in_load" if step == "copy_in_install" else step
    if operation.kind in ("restore", "clone"):
        seeding, filling = (["restore_seed", "restore_spread"], []) if is_seeded else ([], ["clone_fill"])
        # Whatever comes before these has left nothing, and is done again.
        plan = [*tasks(*seeding), *start_tasks(operation, is_seeded)[is_sandbox:], *tasks(*filling), last]
        if step == "expiry_lift":
            plan = [task(step), last]
        elif step not in [each["step"] for each in plan]:
            plan = tasks("restore_prepare")
    else:
        filling = ["copy_in_load", "copy_in_ready"] if operation.kind == "copy_in" else []
        first = task("sandbox_await" if is_sandbox else "create_install")
        plan = [first, *start_tasks(operation, False), *tasks(*filling), last]
    is_in_cluster = operation.deployment.topology == "sharded"
    plan = from_step(plan, step, next(iter(old.get("parts", ())), "config") if is_in_cluster else None)
    if plan[0]["step"] == "create_start":
        plan[0]["state"]["starts"] = old.get("starts", {})
    return [frame(with_undo(plan, undo), result={"reason": old.get("checked", "")})]


def add_shard_frames(step, old):
    if step == "shard_seat" or "shard" not in old:
        return [
            frame(
                [
                    task(
                        "shard_seat",
                        {"placed": old["shard"] if "parts" in old and not old.get("may_have_joined") else ""},
                    )
                ]
            )
        ]
    unjoined = task("shard_unjoined")
    undo = unjoined if old.get("may_have_joined") else task("shard_abandon")
    if step == "shard_abandon":
        if "failure" in old:
            return [frame([undo], result=failed(old["failure"]))]
        return [frame(tasks("shard_abandon", "shard_seat"))]
    joining = with_undo(tasks("cluster_join", "shard_finish"), unjoined)
    forming = with_undo([task("create_install"), *part_tasks(old["shard"])], undo) if old.get("parts") else []
    return [frame(from_step(forming + joining, step, old["shard"]))]


def state_before_delete(database, old):
    """Only the operations that the delete pre-empted say what its undo has to put back and report."""
    preempted = database.operations.filter(
        state="cancelled", reason=PREEMPTED, is_aside=False, started_at__isnull=False
    )
    state = {
        "cancelled": [each.title for each in preempted],
        "was_rolling": any(each.kind in ROLLS and each.kind != "finalize_version" for each in preempted),
        "size": next((each.memory.get("before", {}) for each in preempted if each.kind == "change_plan"), {}),
    }
    return state | {name: old[name] for name in ("idle", *state) if name in old}


def delete_frames(operation, step, old):
    database = operation.database
    undo = task("delete_undo", state_before_delete(database, old))
    if step == "delete_undo":
        code = "last_backup_failed" if "decline" in old["undo"]["advice"] else ""
        return [frame([undo], result=failed(old["undo"]["reason"], code))]
    if operation.on_sandbox:
        caller, plan = "sandbox_last_backup", tasks("sandbox_last_backup", "sandbox_drop")
    elif operation.deployment.topology == "sharded":
        caller, plan = (
            "delete_close_cluster",
            tasks("delete_close_cluster", "delete_open_backup", "delete_members"),
        )
    else:
        caller = "delete_back_up_files"
        plan = tasks("delete_choose_copy", "delete_stop", caller, "delete_open_backup", "delete_members")
    needs_backup = database.has_served and settings.LAST_BACKUP_DAYS and not database.has_final_backup
    if step in ("delete_choose_copy", "sandbox_last_backup") and not needs_backup:
        plan = plan[-1:]
    is_backing_up = step.startswith("backup_")
    plan = from_step(plan, caller if is_backing_up or step == "delete_unbacked" else step)
    if step == "delete_unbacked":
        plan[0] = task(step)
    plan[0]["state"] |= {name: old[name] for name in ("written_at", "stopping_since") if name in old}
    return [
        frame(with_undo(plan, undo)),
        *([backup_frame(step, old, "delete_unbacked")] if is_backing_up else []),
    ]


def change_plan_frames(step, old):
    resize, undo = (
        task(name, {"resized": old.get("resized", {}).get(name, [])}) for name in ("plan_resize", "plan_undo")
    )
    if "failure" in old:
        return [frame([undo], result=failed(old["failure"]))]
    store = task("plan_store", {"is_stored": "before" in old})
    return [frame(from_step([store, resize | {"undo": [undo]}, task("plan_verify")], step))]


def rehearsal_frames(step, old):
    tidy = task("rehearsal_tidy")
    if "verdict" in old:
        return [frame([tidy], result=old["verdict"])]
    return [frame(from_step([*with_undo(tasks("rehearsal_restore", "rehearsal_change"), tidy), tidy], step))]


def frames_of(operation):
    kind, step, old = operation.kind, operation.step, operation.memory
    if kind in ROLLS:
        return roll_frames(step, old, operation.params)
    if kind in CREATES:
        return create_frames(operation, step, old)
    if kind == "convert" or kind.endswith("_member") or kind == "resize_oplog":
        return membership_frames(step, old, operation.params)
    match kind:
        case "delete":
            return delete_frames(operation, step, old)
        case "add_shard":
            return add_shard_frames(step, old)
        case "change_plan":
            return change_plan_frames(step, old)
        case "rehearse":
            return rehearsal_frames(step, old)
        case "backup" if step.startswith("backup_") and step != "backup_start":
            return [backup_frame(step, old)]
        case "drill":
            return [frame([task(step, {"is_chosen": "until" in old, "until": old.get("until")})])]
    return [frame([task(step, old if kind == "set_options" else None)])]


def convert(operation):
    old, frames = operation.memory, frames_of(operation)
    first = frames[-1]["tasks"][0]
    if operation.step not in (first["step"], *STRANDED):
        # It keeps its host, where its job may be. A step that needs another one goes there.
        operation.step, operation.deadline_at = first["step"], None
    else:
        first |= {"hosts_done": {operation.step: old.get("hosts_done", {}).get(operation.step, [])}}
    if operation.step == "roll_next_hop":
        # It used to go to the roll's home by itself. The engine takes it there if it has no deadline yet.
        operation.deadline_at = None
    first |= {"tries": old.get("tries", {}), "stages_shown": old.get("stages_shown", 0)}
    is_own = "shape" not in old
    operation.memory = {
        "frames": frames,
        "is_ending": is_own and bool(old.get("ending")),
        "is_rolling_back": is_own and "turned" in old,
        "broken": old.get("broken", ""),
    }
    if operation.step == "shape_handed_over":
        operation.memory["returned"] = old.get("turned", old["verdict"])
    elif "failure" in old.get("backup", {}):
        operation.memory["returned"] = failed(old["backup"]["failure"], old["backup"].get("code", ""))
    operation.save(update_fields=["step", "memory", "deadline_at"])


def store_facts(apps):
    Operation, Database, Member, Deployment = (
        apps.get_model("provisioning", name) for name in ("Operation", "Database", "Member", "Deployment")
    )
    creates = Operation.objects.filter(kind__in=CREATES)
    # A recovery opens its deployment only once, before its last step has ended.
    adopted = creates.filter(state__in=UNFINISHED, step="shared_adopt", deployment__state="ready")
    for good in (creates.filter(state="succeeded"), creates.filter(memory__may_have_finished=True), adopted):
        Database.objects.filter(pk__in=good.values("database")).update(has_served=True)
    for delete in Operation.objects.filter(kind="delete", database__deleted_at=None).order_by("created_at"):
        old, database = delete.memory, Database.objects.filter(pk=delete.database_id)
        if delete.steps.filter(name="remove").exists():
            database.update(is_removal_begun=True)
        if old.get("is_backed_up") and "undo" not in old:
            database.update(has_final_backup=True)
        if "copy" in old:
            Member.objects.filter(deployment=delete.deployment_id).update(is_final_source=False)
            source = Member.objects.filter(pk=old["copy"])
            source.update(is_final_source="undo" not in old)
            if old.get("did_not_open"):
                source.update(has_damaged_files=True)
    for operation in Operation.objects.filter(state__in=UNFINISHED, kind__in=("change_plan", "add_shard")):
        deployment = Deployment.objects.filter(pk=operation.deployment_id)
        if "before" in operation.memory and operation.step != "plan_verify":
            deployment.update(previous_size=operation.memory["before"])
        if "shard" in operation.memory:
            deployment.filter(joining_shard="").update(joining_shard=operation.memory["shard"])


def forwards(apps, schema_editor):
    store_facts(apps)
    for operation in apps.get_model("provisioning", "Operation").objects.filter(state__in=UNFINISHED):
        convert(operation)


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0025_workflows")]

    operations = [migrations.RunPython(forwards, migrations.RunPython.noop)]
