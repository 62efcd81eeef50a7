#!/usr/bin/python
from contextlib import suppress

from ansible_collections.changeover.mongodb.plugins.module_utils.task import STATE, Row, Task, pick, run

# `run` says so if it is missing.
with suppress(ImportError):
    from changeover_client import NotFound

DOCUMENTATION = """
module: notification_channel
short_description: Add, change or delete a notification channel
description:
  - A channel is known by its team and its destination, so another destination is another channel.
  - An option that is left out stays as it is. Channels that no task names are left alone.
extends_documentation_fragment: [changeover.mongodb.api]
options:
  kind: {description: How it sends., type: str, required: true, choices: [email, pagerduty, slack, webhook]}
  address: {description: The destination of an email channel., type: str}
  routing_key: {description: The destination of a PagerDuty channel., type: str}
  url: {description: The destination of a Slack or webhook channel., type: str}
  signing_secret:
    description:
      - For a webhook, C(whsec_) and 24 to 64 random bytes in base64. By default one that no task shows.
      - For PagerDuty, the secret of its webhook subscription.
    type: str
  operation_endings: {description: Also send a message when an operation ends. Not for PagerDuty., type: bool}
  state: {description: Whether it should exist., type: str, choices: [present, absent], default: present}
  fleet: {description: "For operators: the channel of every team's alerts.", type: bool, default: false}
  min_severity: {description: The lowest severity that is sent., type: str, choices: [warning, critical]}
  page_on_return: {description: Page again when a critical alert returns within 12 hours., type: bool}
  region: {description: PagerDuty's service region., type: str, choices: [us, eu]}
"""

EXAMPLES = """
- name: On-call is paged for critical alerts
  changeover.mongodb.notification_channel:
    kind: pagerduty
    routing_key: "{{ vault_routing_key }}"
    min_severity: critical
"""

RETURN = """
channel:
  description: Its C(id), its masked destination, its settings and, for PagerDuty, C(acknowledge_url).
  type: dict
  returned: if it exists
"""

KINDS = {"email": "address", "pagerduty": "routing_key", "slack": "url", "webhook": "url"}
DESTINATIONS = {
    "address": {"type": "str"},
    "routing_key": {"type": "str", "no_log": True},
    "url": {"type": "str", "no_log": True},
}
SETTINGS = {
    "min_severity": {"type": "str", "choices": ["warning", "critical"]},
    "page_on_return": {"type": "bool"},
    "operation_endings": {"type": "bool"},
    "region": {"type": "str", "choices": ["us", "eu"]},
}
OPTIONS = {
    "kind": {"type": "str", "required": True, "choices": list(KINDS)},
    "state": STATE,
    "fleet": {"type": "bool", "default": False},
    "signing_secret": {"type": "str", "no_log": True},
    **DESTINATIONS,
    **SETTINGS,
}
# By name, since the answer for a new webhook has its secret.
RETURNED = ("id", "kind", "acknowledge_url", *DESTINATIONS, *SETTINGS)


def ensure(task: Task) -> None:
    owner = {"fleet": True} if task.params["fleet"] else {"team": task.team_id}
    identity = task.given("kind") | owner
    channel = _find(task, identity)
    before = pick(channel, "kind", *SETTINGS)
    if task.params["state"] == "absent":
        if channel and not task.check_mode:
            task.client.delete_channel(channel["id"])
        return task.report(before, {})

    changes = {name: value for name, value in task.given(*SETTINGS).items() if value != before.get(name)}
    after = before | task.given("kind") | changes
    if not (channel and channel["is_secret_same"]):
        changes |= task.given("signing_secret")
    if not task.check_mode and (changes or not channel):
        if channel:
            channel = task.client.change_channel(channel["id"], **changes)
        else:
            channel = task.client.add_channel(**identity, **task.given(*DESTINATIONS), **changes)
        after = pick(channel, "kind", *SETTINGS)
    if "signing_secret" in changes:
        after["signing_secret"] = "(new)"
    return task.report(before, after, **({"channel": pick(channel, *RETURNED)} if channel else {}))


def _find(task: Task, identity: Row) -> Row | None:
    destination = task.params[KINDS[task.params["kind"]]]
    try:
        return task.client.find_channel(**identity, destination=destination, **task.given("signing_secret"))
    except NotFound as error:
        if error.code != "unknown_channel":
            raise
        return None


if __name__ == "__main__":
    required = [("kind", kind, [option]) for kind, option in KINDS.items()]
    run(ensure, OPTIONS, required_if=required, mutually_exclusive=[list(DESTINATIONS)])
