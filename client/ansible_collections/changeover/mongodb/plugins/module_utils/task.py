"""What the modules share: the client, the team, waiting, and the result with its diff."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn

from ansible.module_utils.basic import AnsibleModule, env_fallback, missing_required_lib

try:
    from changeover_client import BadInput, ChangeoverError, Client, NotFound, names, waiting
except ImportError:
    Client = None

Row = dict[str, Any]
COMMON_OPTIONS = {
    "api_url": {"type": "str", "required": True, "fallback": (env_fallback, ["CHANGEOVER_URL"])},
    "api_token": {
        "type": "str",
        "required": True,
        "no_log": True,
        "fallback": (env_fallback, ["CHANGEOVER_TOKEN"]),
    },
    "team": {"type": "str", "fallback": (env_fallback, ["CHANGEOVER_TEAM"])},
    "timeout": {"type": "int"},
}
STATE = {"type": "str", "choices": ["present", "absent"], "default": "present"}


class Task:
    def __init__(self, module: AnsibleModule) -> None:
        self.module, self.params, self.check_mode = module, module.params, module.check_mode
        self.result: Row = {"changed": False}

    @cached_property
    def client(self) -> "Client":
        return Client(self.params["api_url"], self.params["api_token"])

    @cached_property
    def team_id(self) -> str:
        """Returns the one team that the task works in. An operator's token sees every team's databases."""
        if self.params["team"] is not None:
            return names.find_team(self.client, self.params["team"])["id"]
        teams = self.client.me()["teams"]
        if len(teams) != 1:
            raise BadInput("team_required", f"The token belongs to {len(teams)} teams, so set `team`.")
        return teams[0]["id"]

    def database_named(self, name: str) -> Row | None:
        named = names.databases_named(self.client, name)
        return next((database for database in named if database["team"] == self.team_id), None)

    def required_database(self, name: str) -> Row | None:
        """Returns None only in check mode, in which an earlier task may not have created it."""
        if database := self.database_named(name):
            return database
        if not self.check_mode:
            raise NotFound("unknown_database", f"The team has no database named {name!r}.")
        self.module.warn(
            f"The database {name!r} does not exist yet. This task fails unless it is created first."
        )
        return None

    def given(self, *options: str) -> Row:
        return {name: self.params[name] for name in options if self.params[name] is not None}

    def wait(self, operation: Row) -> Row:
        """Returns the operation once it has ended, however it did."""
        operation = waiting.wait(self.client, operation, timeout=self.params["timeout"])
        if not waiting.is_finished(operation):
            is_asking = waiting.needs_person(operation)
            how = (
                f"waits for a person ({operation['awaiting'] or 'paused'})"
                if is_asking
                else "is still running"
            )
            cause = f"{operation['title']} {how}. {operation['reason']}".rstrip()
            advice = f"See `changeoverctl operations show {operation['id']}`."
            self.fail(
                "needs_person" if is_asking else "timed_out", f"{cause} {advice}", operation=operation["id"]
            )
        return operation

    def finish(self, operation: Row) -> None:
        """Waits for an operation that this task has started, and fails the task unless it succeeds."""
        self.result["changed"] = True
        operation = self.wait(operation)
        if operation["state"] != "succeeded":
            cause = f"{operation['title']}: {operation['state']}. {operation['reason']}"
            self.fail(operation["state"], cause, operation=operation["id"])

    def report(self, before: Row, after: Row, **returned: Any) -> None:
        self.result |= {"changed": self.result["changed"] or before != after, **returned}
        if before != after:
            self.result["diff"] = {"before": before, "after": after}

    def fail(self, code: str, cause: str, **returned: Any) -> NoReturn:
        self.module.fail_json(msg=cause, code=code, **self.result, **returned)


def pick(row: Row | None, *fields: str) -> Row:
    return {name: row[name] for name in fields} if row else {}


def run(ensure: Callable[[Task], None], options: Row, **rules: Any) -> NoReturn:
    module = AnsibleModule(COMMON_OPTIONS | options, supports_check_mode=True, **rules)
    if Client is None:
        module.fail_json(msg=missing_required_lib("changeover-client"))
    task = Task(module)
    try:
        ensure(task)
    except ChangeoverError as error:
        task.fail(error.code, error.detail)
    module.exit_json(**task.result)
