#!/usr/bin/python
import re
from collections.abc import Callable
from contextlib import suppress

from ansible_collections.changeover.mongodb.plugins.module_utils.task import STATE, Row, Task, pick, run

# `run` says so if it is missing.
with suppress(ImportError):
    from changeover_client import names, text, waiting

DOCUMENTATION = """
module: database
short_description: Create, upgrade or delete a database
description:
  - Brings a database to its plan and version, and waits for that. An option that is left out stays as it is.
  - Only O(state=absent) deletes a database. None is ever replaced.
  - It returns no connection string. The lookup P(changeover.mongodb.connection#lookup) does.
extends_documentation_fragment: [changeover.mongodb.api]
options:
  name: {description: Unique in the team., type: str, required: true}
  state: {description: Whether it should exist., type: str, choices: [present, absent], default: present}
  plan: {description: A plan's slug. Needed to create a database., type: str}
  version:
    description:
      - A release such as V(8.0.23), or a series such as V(8.0).
      - Any release of a series satisfies it. A change goes to its newest stable release.
    type: str
  paused: {description: Whether it is stopped. Its plan and version change only while it runs., type: bool}
  method: {description: How the version changes. By default V(rolling)., type: str, choices: [rolling, copy]}
  allow_downgrade:
    description: Go back to an older O(version). Otherwise that fails, so that no security patch is undone.
    type: bool
    default: false
  accept_irreversible:
    description: Let a version change raise the feature compatibility version on the way.
    type: bool
    default: false
  accept_incompatible:
    description: Change the version although a driver is too old, or a feature in use is removed.
    type: bool
    default: false
  final_backup: {description: Keep a final backup when deleting., type: bool, default: true}
"""

EXAMPLES = """
- name: The shop's database runs 8.0
  changeover.mongodb.database:
    name: shop
    plan: production
    version: "8.0"
"""

RETURN = """
database:
  description: The database as the API gives it. In check mode, as it is now.
  type: dict
  returned: if it exists
cost:
  description: What each change would do to the bill.
  type: list
  elements: dict
  returned: in check mode, for a new database or plan, a pause or a resume
"""

OPTIONS = {
    "name": {"type": "str", "required": True},
    "state": STATE,
    "plan": {"type": "str"},
    "version": {"type": "str"},
    "paused": {"type": "bool"},
    "method": {"type": "str", "choices": ["rolling", "copy"]},
    "allow_downgrade": {"type": "bool", "default": False},
    "accept_irreversible": {"type": "bool", "default": False},
    "accept_incompatible": {"type": "bool", "default": False},
    "final_backup": {"type": "bool", "default": True},
}
AT_REST = ("ready", "paused")
VERSION = re.compile(r"(?:mongodb\s*)?v?((\d+\.\d+)(?:\.\d+(?:-rc\d+)?)?)(?:\.x)?")


def ensure(task: Task) -> None:
    database = task.database_named(task.params["name"])
    if task.params["state"] == "absent":
        return _delete(task, database)
    if database and (database["state"] not in AT_REST or _differences(task, database)):
        # An interrupted run, or someone else, may be making this very change.
        database = _settled(task, database)
    expected = _change(task, database) if database else _create(task)
    latest = database if task.check_mode else task.database_named(task.params["name"])
    after = expected if task.check_mode else _shown(latest)
    return task.report(_shown(database), after, **({"database": latest} if latest else {}))


def _shown(database: Row | None) -> Row:
    return (
        pick(database, "name", "plan", "version") | {"paused": database["state"] == "paused"}
        if database
        else {}
    )


def _settled(task: Task, database: Row) -> Row | None:
    for operation in names.unfinished_operations(task.client, database["id"]):
        task.wait(operation)
    return task.database_named(task.params["name"])


def _delete(task: Task, database: Row | None) -> None:
    if database and database["state"] == "deleting":
        database = _settled(task, database)
    if database and not task.check_mode:
        task.finish(task.client.delete(database["id"], backup=task.params["final_backup"]))
    task.report(_shown(database), {})


def _create(task: Task) -> Row:
    fields = task.given("name") | _wanted(task)
    if "plan" not in fields:
        task.fail("plan_required", f"There is no database {fields['name']!r}. To create it, set `plan`.")
    _charged(task, task.client.create, task.client.preview_create, team=task.team_id, **fields)
    if task.params["paused"] and not task.check_mode:
        task.finish(task.client.pause(task.database_named(fields["name"])["id"]))
    return fields | {"paused": bool(task.params["paused"])}


def _charged(task: Task, start: Callable, preview: Callable, *ids: str, **fields: object) -> None:
    """Makes a change of the bill, or in check mode notes its cost."""
    if task.check_mode:
        task.result.setdefault("cost", []).append(preview(*ids, **fields)["cost"])
    else:
        task.finish(start(*ids, **fields))


def _wanted(task: Task) -> Row:
    """Returns the plan and version that were given, spelled as the server spells them."""
    wanted = {name: text.bare(typed).lower() for name, typed in task.given("plan", "version").items()}
    if "version" in wanted:
        if not (found := VERSION.fullmatch(wanted["version"])):
            task.fail("invalid_version", f"{wanted['version']!r} is not a version such as 8.0 or 8.0.23.")
        wanted["version"] = found[1]
    return wanted


def _differences(task: Task, database: Row) -> Row:
    series = ".".join(database["version"].split(".")[:2])
    fitting = {"plan": [database["plan"]], "version": [database["version"], series]}
    fitting["paused"] = [database["state"] == "paused"]
    wanted = _wanted(task) | task.given("paused")
    return {name: value for name, value in wanted.items() if value not in fitting[name]}


def _change(task: Task, database: Row) -> Row:
    """Makes the changes, and returns the fields that the database should then have."""
    if database["state"] not in AT_REST:
        advice = f"See `changeoverctl operations show {database['id']}`."
        task.fail("not_ready", f"{database['name']} is {database['state']}, and was left alone. {advice}")
    changes = _differences(task, database)
    client, wants_pause = task.client, changes.get("paused")
    if changes and database["state"] == "paused" and wants_pause is None:
        task.fail("paused", f"{database['name']} is paused. To change it, set `paused: false`.")
    if "version" in changes:
        _refuse_downgrade(task, database, changes["version"])

    if wants_pause is False:
        _charged(task, client.resume, client.preview_resume, database["id"])
        if task.check_mode:
            # A paused database has no other dry run.
            return _shown(database) | changes
    # The plan comes first, as it decides which versions are allowed.
    if "plan" in changes:
        _charged(task, client.change_plan, client.preview_change_plan, database["id"], plan=changes["plan"])
    if "version" in changes and not (task.check_mode and "plan" in changes):
        changes["version"] = _change_version(task, database, changes["version"])
    if wants_pause:
        _charged(task, client.pause, client.preview_pause, database["id"])
    return _shown(database) | changes


def _order(version: str) -> list[float]:
    """A release candidate comes before its release."""
    return [*map(int, re.findall(r"\d+", version)), float("inf")]


def _refuse_downgrade(task: Task, database: Row, version: str) -> None:
    if _order(version) < _order(database["version"]) and not task.params["allow_downgrade"]:
        cause = f"{database['name']} runs {database['version']}, which is newer than {version}."
        task.fail("downgrade", f"{cause} Update `version`, or set `allow_downgrade` to go back.")


def _change_version(task: Task, database: Row, version: str) -> str:
    fields = task.given("method", "accept_irreversible", "accept_incompatible")
    deployment, timeout = database["deployment"], task.params["timeout"]
    preview = waiting.checked_change(task.client, deployment, timeout=timeout, version=version, **fields)
    if not preview["ok"]:
        result = "deferred" if preview["is_pending"] else "failed"
        causes = " ".join(check["detail"] for check in preview["checks"] if check["result"] == result)
        cause = f"{database['name']} cannot go to {preview['version']} now. {causes}"
        task.fail(f"check_{result}", cause, checks=preview["checks"])
    if not task.check_mode:
        task.finish(task.client.change_version(deployment, version=preview["version"], **fields))
    return preview["version"]


if __name__ == "__main__":
    run(ensure, OPTIONS)
