#!/usr/bin/python
from contextlib import suppress

from ansible_collections.changeover.mongodb.plugins.module_utils.task import STATE, Row, Task, pick, run

# `run` says so if it is missing.
with suppress(ImportError):
    from changeover_client import Refused, text, waiting

DOCUMENTATION = """
module: database_user
short_description: Add or remove a database's user
description:
  - Changeover makes the password. The lookup P(changeover.mongodb.connection#lookup) gives the user's string.
  - Users that no task names are left alone.
extends_documentation_fragment: [changeover.mongodb.api]
options:
  database: {description: The database's name., type: str, required: true}
  name: {description: "Up to 40 of a-z, 0-9, - and _.", type: str, required: true}
  state: {description: Whether it should exist., type: str, choices: [present, absent], default: present}
  rights: {description: Its role. Needed unless it is absent., type: str, choices: [read, read_write, admin]}
  databases:
    description:
      - The MongoDB databases that it covers, or V(*) for all.
      - Left out, an existing user keeps its own. A new one covers the database's, or all if it is an admin.
    type: list
    elements: str
  replace:
    description:
      - Remove and add a user whose O(rights) or O(databases) differ. That is the only way to change them.
      - It gets a new password, and its open connections lose their role. So by default the task fails.
    type: bool
    default: false
"""

EXAMPLES = """
- name: Reports can read
  changeover.mongodb.database_user:
    database: shop
    name: reports
    rights: read
"""

RETURN = """
user:
  description: Its C(name), C(rights) and C(databases).
  type: dict
  returned: if it is present
"""

OPTIONS = {
    "database": {"type": "str", "required": True},
    "name": {"type": "str", "required": True},
    "state": STATE,
    "rights": {"type": "str", "choices": ["read", "read_write", "admin"]},
    "databases": {"type": "list", "elements": "str"},
    "replace": {"type": "bool", "default": False},
}
SHOWN = ("name", "rights", "databases")
UNCONFIRMED = ("creating", "removing")
# The server tries again every minute, and such a change has no progress to watch.
CONFIRM_SECONDS = 300


def ensure(task: Task) -> None:
    name = text.bare(task.params["name"]).lower()
    is_absent = task.params["state"] == "absent"
    database = (task.database_named if is_absent else task.required_database)(task.params["database"])
    if database:
        _refuse_username(task, database, name)
    if is_absent:
        user = database and _confirmed(task, database, name)
        if user and not task.check_mode:
            _remove(task, database, name)
        return task.report(pick(user, *SHOWN), {})

    before = pick(database and _confirmed(task, database, name), *SHOWN)
    after = before | {"name": name, "rights": task.params["rights"]} | _databases(task)
    if before != after and database:
        _refuse_what_cannot_be(task, database, before, after)
        if not task.check_mode:
            if before:
                _remove(task, database, name)
            task.client.add_user(database["id"], **after)
            task.result["changed"] = True
            after = pick(_confirmed(task, database, name), *SHOWN)
    return task.report(before, after, user=after)


def _refuse_username(task: Task, database: Row, name: str) -> None:
    """A migrated or rotated user logs in under another name, which would match nobody, or someone else."""
    typed = text.bare(task.params["name"])
    usernames = {user["name"]: user["username"] for user in task.client.users(database["id"])}
    owners = [owner for owner, username in usernames.items() if username == typed]
    if owners and name not in owners and typed not in usernames:
        task.fail(
            "is_username", f"The user that logs in as {typed} is named {owners[0]}. Give that as `name`."
        )


def _databases(task: Task) -> Row:
    """Returns the databases that were given, as the server lists them."""
    if task.params["databases"] is None:
        return {}
    if not (names := sorted({text.bare(name) for name in task.params["databases"]})):
        task.fail("empty_databases", "`databases` is empty. Name some, or leave it out.")
    return {"databases": ["*"] if "*" in names else names}


def _refuse_what_cannot_be(task: Task, database: Row, before: Row, after: Row) -> None:
    """Refuses before a user is removed, since its password cannot be put back."""
    try:
        task.client.preview_add_user(database["id"], **after)
    except Refused as refusal:
        if not (before and refusal.code == "name_taken"):
            raise
    if before and not task.params["replace"]:
        cause = f"{before['name']} has {before['rights']} on {', '.join(before['databases'])}."
        advice = "Changing that gives it a new password: set `replace` to accept it."
        task.fail("replace_required", f"{cause} {advice}")


def _remove(task: Task, database: Row, name: str) -> None:
    task.client.remove_user(database["id"], name)
    task.result["changed"] = True
    _confirmed(task, database, name)


def _confirmed(task: Task, database: Row, name: str) -> Row | None:
    """Returns the user, or None, once MongoDB has confirmed that it was added or removed."""

    def fetch() -> Row | None:
        return next((user for user in task.client.users(database["id"]) if user["name"] == name), None)

    def is_confirmed(user: Row | None) -> bool:
        return not user or user["state"] not in UNCONFIRMED

    user = waiting.poll(fetch(), fetch, is_confirmed, task.params["timeout"] or CONFIRM_SECONDS)
    if not is_confirmed(user):
        task.fail(
            "timed_out",
            f"{name} is still {user['state']}: MongoDB has not confirmed it. Changeover keeps trying.",
        )
    return user


if __name__ == "__main__":
    run(ensure, OPTIONS, required_if=[("state", "present", ["rights"])])
