"""The fields of the API's answers that the client relies on. An answer keeps its other fields too."""

from typing import Any, TypedDict


class Team(TypedDict):
    id: str
    name: str
    role: str | None


class Me(TypedDict):
    email: str
    is_operator: bool
    teams: list[Team]


class Plan(TypedDict):
    slug: str
    topology: str
    memory_mb: int
    storage_gb: float
    price: str


class Version(TypedDict):
    version: str
    channel: str
    is_default: bool
    end_of_life: str | None
    warning: str


class Database(TypedDict):
    id: str
    name: str
    namespace: str
    team: str
    plan: str | None
    deployment: str
    state: str
    version: str
    expires_at: str | None
    is_sandbox: bool
    stored_bytes: int | None
    why_restricted: str
    update_available: str | None


class Member(TypedDict):
    address: str
    role: str
    version: str


class Deployment(TypedDict):
    fcv: str
    tls: str
    members: list[Member]


class Connection(TypedDict):
    uri: str
    srv_uri: str | None


class Cost(TypedDict):
    monthly_change: str
    detail: str


class RestorePreview(TypedDict):
    at: str
    at_in_words: str
    version: str


class Quote(TypedDict):
    title: str
    cost: Cost


class Check(TypedDict):
    name: str
    title: str
    result: str
    detail: str


class MigrationCheck(TypedDict):
    ok: bool
    checks: list[Check]
    databases: list[str]
    cost: Cost | None


class Step(TypedDict):
    title: str
    state: str
    detail: str
    started_at: str
    finished_at: str | None


class Impact(TypedDict):
    longest_write_gap_seconds: float | None
    writes: int
    errors: int | None


class Estimate(TypedDict):
    fraction: float
    seconds_left: int | None
    basis: str
    text: str


class Operation(TypedDict):
    id: str
    kind: str
    title: str
    database: str
    state: str
    reason: str
    is_rolling_back: bool
    awaiting: str | None
    steps: list[Step]
    checks: list[Check]
    impact: Impact | None
    estimate: Estimate
    result: Any
    created_at: str


class Finding(TypedDict):
    message: str
    places: list[str]
    more_places: int


class PlannedStep(TypedDict):
    title: str
    seconds: float
    undoable: bool


class Preview(TypedDict):
    ok: bool
    is_pending: bool
    from_version: str
    version: str
    undo: str
    expected_seconds: int
    checks: list[Check]
    findings: list[Finding]
    steps: list[PlannedStep]


class Backup(TypedDict):
    id: str
    database: str
    occasion: str
    consistent_at: str | None
    version: str
    stored_bytes: int
    proven_at: str | None


class BackupPolicy(TypedDict):
    every_hours: int
    keep_days: int
    drill_every_days: int
    point_in_time: bool


class DatabaseUser(TypedDict):
    name: str
    username: str | None
    rights: str | None
    databases: list[str]
    state: str


class Alert(TypedDict):
    id: str
    severity: str
    state: str
    title: str
    summary: str
    since: str
    snoozed_until: str | None


class Channel(TypedDict):
    id: str
    kind: str
    min_severity: str
    page_on_return: bool
    region: str | None
    operation_endings: bool
    team: str | None
    address: str | None
    routing_key: str | None
    url: str | None
    last_error: str


class AddedChannel(Channel):
    signing_secret: str | None


class FoundChannel(Channel):
    is_secret_same: bool


class Delivery(TypedDict):
    id: str
    state: str
    destination: str
    last_error: str


class Campaign(TypedDict):
    id: str
    state: str
    halted: bool
    reason: str
    counts: dict[str, int]
    version: str
    starts_at: str | None
    created_at: str


class Candidate(TypedDict):
    name: str
    team_name: str
    version: str
    verdict: str
    reason: str


class CampaignPreview(TypedDict):
    version: str
    deployments: int
    databases: int
    teams: int
    warnings: list[str]
    targets: list[Candidate]


class Target(TypedDict):
    name: str
    team_name: str
    from_version: str
    state: str
    reason: str
