"""The releases whose homes must open, and where each one's operations are held."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.upgrade.cases import backups, fleet, lifecycle, members, people, rolls, sample, settings, stored


@dataclass(frozen=True)
class Hold:
    """Where the release leaves an operation. The names are the release's, and no rename applies to them."""

    kind: str
    step: str
    # Only once this is in its memory. A dot leads into a dictionary.
    remembers: str = ""
    # The step has run once, and its outcome is not stored.
    after: bool = False
    # The step's job has got to `stage`, and at the upgrade is "running", has "ended" or was "killed".
    job: str = ""
    stage: str = ""


@dataclass(frozen=True)
class Release:
    commit: str
    # A module in inside/.
    hooks: str
    # By name. The cases of a home are upgraded together. Only "sample" is in the default tier.
    homes: dict[str, dict[Callable, list[Hold]]]


FIRST_HOMES = {
    "sample": {
        sample.change_and_restore: [Hold("change_version", "roll_verify", "canary_started_at")],
        people.accounts: [],
    },
    "stored": {
        people.pages: [],
        people.open_alert: [],
        stored.cluster: [],
        stored.replica_set: [],
        stored.sandbox: [],
        stored.tls: [],
        stored.database_users: [],
        fleet.heroku_add_on: [],
        fleet.campaign: [Hold("change_version", "roll_verify", "move")],
    },
    "archive": {stored.archive: []},
    "rolls": {
        rolls.cluster_change: [Hold("change_version", "roll_verify", "member_seconds")],
        rolls.change_version: [Hold("change_version", "roll_verify", "member_seconds")],
        rolls.rollback: [
            Hold("change_version", "roll_verify", "move"),
            Hold("change_version", "roll_start", "turned"),
        ],
        rolls.paused_change: [Hold("change_version", "roll_verify", "move")],
        rolls.finalize: [Hold("finalize_version", "backup_copy", "hops", job="ended", stage="store")],
        rolls.restart: [Hold("restart", "roll_start", "move.stopped_at")],
        rolls.step_down: [Hold("step_down", "roll_await_primary", "move.asked_at")],
        rolls.change_tls: [Hold("change_tls", "roll_verify", "member_seconds")],
    },
    "members": {
        members.add_shard: [Hold("add_shard", "create_elect", "parts")],
        members.convert: [Hold("convert", "shape_initiate", "shape.stopped_at")],
        members.add_member: [Hold("add_member", "shape_sync", "shape.tasks")],
        members.remove_member: [Hold("remove_member", "roll_step_down", "return_to")],
        members.change_member: [Hold("change_member", "shape_seat", "shape.tasks", after=True)],
        members.resync_member: [Hold("resync_member", "shape_sync", "shape.has_room_for_both")],
        members.resize_oplog: [Hold("resize_oplog", "shape_resize_oplog", "shape.tasks", after=True)],
        members.move_member: [Hold("move_member", "shape_drain", "shape.tasks")],
    },
    "copies": {
        backups.cluster_backup: [Hold("backup", "backup_copy", "backup.member", job="ended", stage="dump")],
        backups.rehearse: [
            Hold("rehearse", "rehearsal_change", after=True),
            Hold("change_version", "roll_verify", "move"),
        ],
        backups.restore: [Hold("restore", "restore_seed", job="running", stage="replay")],
        backups.backup: [Hold("backup", "backup_copy", "backup.member", job="running", stage="copy")],
        backups.clone: [Hold("clone", "clone_fill", job="ended", stage="copy")],
        backups.copy_in: [Hold("copy_in", "copy_in_load", "has_login", job="killed", stage="copy")],
        backups.drill: [Hold("drill", "drill_run", job="ended", stage="check")],
        backups.download: [Hold("prepare_download", "download_prepare", job="ended", stage="dump")],
        lifecycle.delete: [Hold("delete", "delete_open_backup", "backup", job="running", stage="fetch")],
        lifecycle.delete_sandbox: [Hold("delete", "backup_copy", "backup", job="ended", stage="dump")],
    },
    "others": {
        lifecycle.create_cluster: [Hold("create", "cluster_next_part", "parts")],
        settings.shard_collection: [
            Hold("shard_collection", "cluster_shard_collection", job="running", stage="shard")
        ],
        settings.switch_balancer: [Hold("switch_balancer", "cluster_switch_balancer", after=True)],
        fleet.recover_sandboxes: [Hold("restore", "shared_adopt", "is_seeded")],
        lifecycle.create_set: [Hold("create", "create_elect", "starts")],
        lifecycle.create_sandbox: [Hold("create", "sandbox_ready", "has_login")],
        settings.change_plan: [Hold("change_plan", "plan_resize", "resized.plan_resize")],
        settings.set_options: [Hold("set_options", "options_apply", "values")],
        settings.build_index: [Hold("build_index", "index_build", after=True)],
    },
}

RELEASES = [
    Release("9011d57", "hooks_9011d57", FIRST_HOMES),
]
