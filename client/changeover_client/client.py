"""One method for each route. A test checks every one against the server's OpenAPI schema."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Unpack
from urllib.parse import parse_qs, quote, urlsplit

from changeover_client import requests
from changeover_client.errors import BadInput
from changeover_client.responses import (
    AddedChannel,
    Alert,
    Backup,
    BackupPolicy,
    Campaign,
    CampaignPreview,
    Channel,
    Connection,
    Database,
    DatabaseUser,
    Delivery,
    Deployment,
    FoundChannel,
    Me,
    MigrationCheck,
    Operation,
    Plan,
    Preview,
    Quote,
    RestorePreview,
    Target,
    Team,
    Version,
)
from changeover_client.transport import Transport

PAGE_SIZE = 200


class Client:
    """Rows are named by id. A method with `key` starts work once for that key, which it makes up if empty.

    While the server is away or busy, a request is repeated for up to `retry_seconds`. `on_retry` hears why.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        retry_seconds: float | None = None,
        on_retry: Callable[[str], None] = lambda cause: None,
    ) -> None:
        self.transport = Transport(url, token, retry_seconds, on_retry)

    def me(self) -> Me:
        return self._get("me/")

    def teams(self) -> Iterator[Team]:
        return self._list("teams/")

    def plans(self) -> Iterator[Plan]:
        return self._list("plans/")

    def versions(self) -> Iterator[Version]:
        return self._list("versions/")

    # Databases

    def databases(self, *, name: str | None = None) -> Iterator[Database]:
        return self._list("databases/", name=name)

    def database(self, database: str) -> Database:
        return self._get(_path("databases", database))

    def deployment(self, deployment: str) -> Deployment:
        return self._get(_path("deployments", deployment))

    def connection(self, database: str) -> Connection:
        return self._get(_path("databases", database, "connection"))

    def create(self, *, key: str = "", **fields: Unpack[requests.NewDatabase]) -> Operation:
        return self._start("databases/", key, fields)

    def preview_create(self, **fields: Unpack[requests.NewDatabase]) -> Quote:
        return self._dry_run("databases/", fields)

    def change_plan(self, database: str, *, plan: str, key: str = "") -> Operation:
        return self._start(_path("databases", database, "change-plan"), key, {"plan": plan})

    def preview_change_plan(self, database: str, *, plan: str) -> Quote:
        return self._dry_run(_path("databases", database, "change-plan"), {"plan": plan})

    def pause(self, database: str, *, key: str = "", **fields: Unpack[requests.Pause]) -> Operation:
        return self._start(_path("databases", database, "pause"), key, fields)

    def preview_pause(self, database: str, **fields: Unpack[requests.Pause]) -> Quote:
        return self._dry_run(_path("databases", database, "pause"), fields)

    def resume(self, database: str, *, key: str = "") -> Operation:
        return self._start(_path("databases", database, "resume"), key)

    def preview_resume(self, database: str) -> Quote:
        return self._dry_run(_path("databases", database, "resume"), {})

    def expire(self, database: str, *, minutes: int | str | None) -> Database:
        """Has the database deleted this long from now, or with None never."""
        return self.transport.request(
            "PATCH", _path("databases", database), body={"expires_in_minutes": minutes}
        )

    def delete(self, database: str, *, backup: bool = True, key: str = "") -> Operation:
        return self.transport.request("DELETE", _path("databases", database), {"backup": backup}, key=key)

    # Live migration

    def migrate(self, *, key: str = "", **fields: Unpack[requests.Migration]) -> Operation:
        return self._start("databases/migrate/", key, fields)

    def preview_migrate(self, **fields: Unpack[requests.Migration]) -> MigrationCheck:
        return self._dry_run("databases/migrate/", fields)

    def cut_over(self, operation: str) -> Operation:
        return self._post(_path("operations", operation, "cut-over"))

    # Versions

    def change_version(
        self, deployment: str, *, key: str = "", **fields: Unpack[requests.VersionChange]
    ) -> Operation:
        return self._start(_path("deployments", deployment, "change-version"), key, fields)

    def preview_change_version(self, deployment: str, **fields: Unpack[requests.VersionChange]) -> Preview:
        return self._dry_run(_path("deployments", deployment, "change-version"), fields)

    def finalize_version(
        self, deployment: str, *, series: str, backup: bool = True, key: str = ""
    ) -> Operation:
        fields = {"series": series, "backup": backup}
        return self._start(_path("deployments", deployment, "finalize-version"), key, fields)

    # Backups

    def backups(self, *, database: str | None = None) -> Iterator[Backup]:
        return self._list("backups/", database=database)

    def backup(self, backup: str) -> Backup:
        return self._get(_path("backups", backup))

    def back_up(self, database: str, *, key: str = "") -> Operation:
        return self._start(_path("databases", database, "backups"), key)

    def restore(self, database: str, *, key: str = "", **fields: Unpack[requests.Restore]) -> Operation:
        return self._start(_path("databases", database, "restore"), key, fields)

    def preview_restore(self, database: str, **fields: Unpack[requests.Restore]) -> Quote:
        return self._dry_run(_path("databases", database, "restore"), fields)

    def restore_in_place(
        self, database: str, *, key: str = "", **fields: Unpack[requests.RestorePoint]
    ) -> Operation:
        return self._start(_path("databases", database, "restore-in-place"), key, fields)

    def preview_restore_in_place(
        self, database: str, **fields: Unpack[requests.RestorePoint]
    ) -> RestorePreview:
        return self._dry_run(_path("databases", database, "restore-in-place"), fields)

    def restore_collections(
        self, database: str, *, key: str = "", **fields: Unpack[requests.CollectionsRestore]
    ) -> Operation:
        return self._start(_path("databases", database, "restore-collections"), key, fields)

    def backup_policy(self, database: str) -> BackupPolicy:
        return self._get(_path("databases", database, "backup-policy"))

    def change_backup_policy(self, database: str, **fields: Unpack[requests.PolicyChange]) -> BackupPolicy:
        return self.transport.request("PATCH", _path("databases", database, "backup-policy"), body=fields)

    # Database users

    def users(self, database: str) -> list[DatabaseUser]:
        return self._get(_path("databases", database, "users"))["results"]

    def add_user(self, database: str, **fields: Unpack[requests.NewUser]) -> DatabaseUser:
        return self._post(_path("databases", database, "users"), fields)

    def preview_add_user(self, database: str, **fields: Unpack[requests.NewUser]) -> None:
        self._dry_run(_path("databases", database, "users"), fields)

    def remove_user(self, database: str, name: str) -> None:
        self.transport.request("DELETE", _path("databases", database, "users", name))

    def user_connection(self, database: str, name: str) -> Connection:
        return self._get(_path("databases", database, "users", name, "connection"))

    # Operations

    def operations(self, *, database: str | None = None, state: str | None = None) -> Iterator[Operation]:
        return self._list("operations/", database=database, state=state)

    def operation(self, operation: str) -> Operation:
        return self._get(_path("operations", operation))

    def cancel_operation(self, operation: str) -> Operation:
        return self._post(_path("operations", operation, "cancel"))

    def pause_operation(self, operation: str) -> Operation:
        return self._post(_path("operations", operation, "pause"))

    def resume_operation(self, operation: str) -> Operation:
        return self._post(_path("operations", operation, "resume"))

    def approve_operation(self, operation: str, *, action: str) -> Operation:
        return self._post(_path("operations", operation, "approve"), {"action": action})

    # Alerts

    def alerts(
        self,
        *,
        state: str | None = None,
        severity: str | None = None,
        database: str | None = None,
        team: str | None = None,
    ) -> Iterator[Alert]:
        return self._list("alerts/", state=state, severity=severity, database=database, team=team)

    def acknowledge_alert(self, alert: str) -> Alert:
        return self._post(_path("alerts", alert, "acknowledge"))

    def snooze_alert(self, alert: str, *, minutes: int | str) -> Alert:
        return self._post(_path("alerts", alert, "snooze"), {"minutes": minutes})

    def channels(self) -> Iterator[Channel]:
        return self._list("alert-channels/")

    def channel(self, channel: str) -> Channel:
        return self._get(_path("alert-channels", channel))

    def find_channel(self, **fields: Unpack[requests.WantedChannel]) -> FoundChannel:
        return self.transport.request("POST", "alert-channels/find/", body=fields, is_repeatable=True)

    def add_channel(self, **fields: Unpack[requests.NewChannel]) -> AddedChannel:
        # The server answers a repeat with the same channel.
        return self.transport.request("POST", "alert-channels/", body=fields, is_repeatable=True)

    def change_channel(self, channel: str, **fields: Unpack[requests.ChannelChange]) -> Channel:
        return self.transport.request("PATCH", _path("alert-channels", channel), body=fields)

    def delete_channel(self, channel: str) -> None:
        self.transport.request("DELETE", _path("alert-channels", channel))

    def test_channel(self, channel: str) -> Delivery:
        return self._post(_path("alert-channels", channel, "test"))

    def delivery(self, delivery: str) -> Delivery:
        return self._get(_path("deliveries", delivery))

    # Campaigns

    def campaigns(self, *, state: str | None = None) -> Iterator[Campaign]:
        return self._list("campaigns/", state=state)

    def campaign(self, campaign: str) -> Campaign:
        return self._get(_path("campaigns", campaign))

    def campaign_targets(self, campaign: str, *, state: str | None = None) -> Iterator[Target]:
        return self._list(_path("campaigns", campaign, "targets"), state=state)

    def start_campaign(self, *, key: str = "", **fields: Unpack[requests.NewCampaign]) -> Campaign:
        return self._start("campaigns/", key, fields)

    def preview_campaign(self, **fields: Unpack[requests.NewCampaign]) -> CampaignPreview:
        return self._dry_run("campaigns/", fields)

    def pause_campaign(self, campaign: str) -> Campaign:
        return self._post(_path("campaigns", campaign, "pause"))

    def resume_campaign(self, campaign: str) -> Campaign:
        return self._post(_path("campaigns", campaign, "resume"))

    def retry_campaign(self, campaign: str) -> Campaign:
        return self._post(_path("campaigns", campaign, "retry"))

    def cancel_campaign(self, campaign: str) -> Campaign:
        return self._post(_path("campaigns", campaign, "cancel"))

    def _get(self, path: str) -> Any:
        return self.transport.request("GET", path)

    def _list(self, path: str, **query: Any) -> Iterator[Any]:
        query["page_size"] = PAGE_SIZE
        while True:
            page = self.transport.request("GET", path, query)
            yield from page["results"]
            if not page["next"]:
                return
            # Only the cursor: behind a proxy, the link's own host or scheme can be wrong.
            query["cursor"] = parse_qs(urlsplit(page["next"]).query)["cursor"][0]

    def _post(self, path: str, fields: Mapping[str, Any] | None = None) -> Any:
        return self.transport.request("POST", path, body=fields or {})

    def _start(self, path: str, key: str, fields: Mapping[str, Any] | None = None) -> Any:
        return self.transport.request("POST", path, body=fields or {}, key=key)

    def _dry_run(self, path: str, fields: Mapping[str, Any]) -> Any:
        return self.transport.request("POST", path, body={**fields, "dry_run": True}, is_repeatable=True)


def _path(*segments: str) -> str:
    # A proxy would resolve these, and `DELETE databases/ID/users/../` would then delete the database.
    if any(not segment.strip(".") or "/" in segment for segment in segments):
        raise BadInput("invalid_id", "An id or a user's name cannot be empty, only dots, or hold a slash.")
    return "".join(f"{quote(segment, safe='', errors='replace')}/" for segment in segments)
