#!/usr/bin/python
from ansible_collections.changeover.mongodb.plugins.module_utils.task import Task, pick, run

DOCUMENTATION = """
module: backup_policy
short_description: Set how a database is backed up
description: [An option that is left out stays as it is.]
extends_documentation_fragment: [changeover.mongodb.api]
options:
  database: {description: The database's name., type: str, required: true}
  every_hours: {description: "Hours between backups, up to 168. 0 turns them off.", type: int}
  keep_days: {description: "Days that can be restored, from 1 to 365. Only an owner can lower it.", type: int}
  point_in_time: {description: "Capture the oplog, for point-in-time restores.", type: bool}
  drill_every_days: {description: "Days between test restores, up to 90. 0 turns them off.", type: int}
"""

EXAMPLES = """
- name: Back up twice a day, and keep a month
  changeover.mongodb.backup_policy:
    database: shop
    every_hours: 12
    keep_days: 30
"""

RETURN = """
policy:
  description: The four settings.
  type: dict
  returned: success
"""

SETTINGS = {
    "every_hours": {"type": "int"},
    "keep_days": {"type": "int"},
    "point_in_time": {"type": "bool"},
    "drill_every_days": {"type": "int"},
}
OPTIONS = {"database": {"type": "str", "required": True}, **SETTINGS}


def ensure(task: Task) -> None:
    database = task.required_database(task.params["database"])
    before = pick(database and task.client.backup_policy(database["id"]), *SETTINGS)
    changes = {name: value for name, value in task.given(*SETTINGS).items() if value != before.get(name)}
    after = before | changes
    if changes and not task.check_mode:
        after = pick(task.client.change_backup_policy(database["id"], **changes), *SETTINGS)
    task.report(before, after, policy=after)


if __name__ == "__main__":
    run(ensure, OPTIONS)
