"""The fields of the API's requests."""

from typing import Any, Required, TypedDict


class NewDatabase(TypedDict, total=False):
    name: Required[str]
    plan: Required[str]
    version: str
    team: str
    tls: str
    members: list[dict[str, Any]]
    expires_in_minutes: int | str


class Pause(TypedDict, total=False):
    backup: bool


class Migration(TypedDict, total=False):
    name: Required[str]
    plan: Required[str]
    uri: str
    source: str
    version: str
    team: str
    tls: str
    databases: list[str]
    users: bool


class VersionChange(TypedDict, total=False):
    version: Required[str]
    backup: bool
    accept_irreversible: bool
    accept_incompatible: bool
    method: str
    await_cut_over: bool


class RestorePoint(TypedDict, total=False):
    backup: str
    at: str
    time_zone: str


class Restore(RestorePoint, total=False):
    name: Required[str]
    plan: str
    keep_users: bool


class CollectionsRestore(RestorePoint, total=False):
    collections: Required[list[str]]
    suffix: str


class PolicyChange(TypedDict, total=False):
    every_hours: int | str
    keep_days: int | str
    drill_every_days: int | str
    point_in_time: bool


class NewUser(TypedDict, total=False):
    name: Required[str]
    rights: Required[str]
    databases: list[str]


class ChannelChange(TypedDict, total=False):
    min_severity: str
    page_on_return: bool
    region: str
    operation_endings: bool
    signing_secret: str


class NewChannel(ChannelChange, total=False):
    kind: Required[str]
    address: str
    routing_key: str
    url: str
    team: str
    fleet: bool


class WantedChannel(TypedDict, total=False):
    kind: Required[str]
    destination: Required[str]
    signing_secret: str
    team: str
    fleet: bool


class NewCampaign(TypedDict, total=False):
    version: Required[str]
    from_versions: list[str]
    plans: list[str]
    hosts: list[str]
    notice_hours: float | str
    message: str
    emergency: bool
    accept_irreversible: bool
    canaries: int
    canary_seconds: int | str
    max_concurrent: int
    max_per_host: int
    max_failures: int
