"""Restores the control plane from its newest archive in the backup store, as far as it is lost."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.db import DatabaseError

from changeover_cli import key_option, restoring
from changeover_cli.restoring import Choices, Say
from controlplane import backup_key, key_rotation
from controlplane.encryption import require_right_key
from controlplane.refusals import Conflict, Refusal
from controlplane.schema_state import ensure_migrated
from controlplane.state import archive, restore
from controlplane.state.archive import Contents, Manifest
from controlplane.supervisor import record_of
from controlplane.text import bare
from provisioning.backups import key, locations
from provisioning.domain.text import listed
from provisioning.drivers import store
from provisioning.hosts import after_restore
from provisioning.models import Host
from provisioning.models.hosts import silent_before
from provisioning.recovery import archives
from provisioning.recovery.archives import StoredArchive


def restore_if_lost(choices: Choices, named: str | None, say: Say) -> None:
    if _is_served_here() and not choices.replace:
        ensure_migrated()
        require_right_key()
        require_same_installation(choices.key, named)
        say("The control plane's own state is here already, and is kept.")
        if named or choices.keep_access:
            say("So --archive and --keep-access have no effect. To restore it afresh, add --replace.")
        _mention_others(say)
        # An earlier try may have ended before this.
        return restoring.settle(choices.key, say, is_brief=True)
    _require_no_living_control_plane()
    secret = choices.key or _home_key()
    found = _choose(_stored(secret), named)
    with key_rotation.keys_locked(), _newest_whole(found, secret, say) as (contents, manifest):
        if _installation_in_sql() == found[0].installation and not (choices.replace or _has_served()):
            _keep_sql(contents)
            say("The metadata database still exists, and is kept. Only the keys are restored.")
        else:
            restoring.load(contents, manifest, choices, say)
    return restoring.settle(secret if choices.key else "", say, is_brief=True)


def require_same_installation(given_key: str, named: str | None) -> None:
    is_other = named and not bare(named).endswith(f"-{archives.this_installation()}.tar.gz.age")
    if is_other or (given_key and given_key != key.ensure()):
        cause = (
            f"{settings.HOME.root} holds a different installation from that of the "
            f"{'archive' if is_other else 'key'}."
        )
        raise Conflict(
            "state_exists",
            f"{cause} Check CHANGEOVER_HOME and DATABASE_URL. To recover in its place, stop it and add "
            "--replace, which keeps a copy of what is there.",
        )


def _require_no_living_control_plane() -> None:
    """Refuses if another home's control plane still reports to this metadata database."""
    others = Host.objects.filter(is_agent=False, seen_at__gte=silent_before()).exclude(pk=settings.HOST_ID)
    with suppress(DatabaseError):
        if reported := set(others.values_list("pk", "seen_at")):
            time.sleep(settings.HOST_SILENT_SECONDS / 2)
            if set(others.values_list("pk", "seen_at")) - reported:
                cause = "A control plane on another machine is still using this metadata database."
                raise Conflict(
                    "still_running", f"{cause} Stop it, or check DATABASE_URL. Nothing was changed."
                )


def _is_served_here() -> bool:
    with suppress(DatabaseError):
        return Host.objects.filter(pk=settings.HOST_ID).exists()
    return False


def _has_served() -> bool:
    return record_of(settings.HOME.run, "operations").exists()


def _installation_in_sql() -> str:
    with suppress(DatabaseError):
        return archives.this_installation()
    return ""


def _home_key() -> str:
    if own := backup_key.read(settings.HOME):
        return key_option.parse(own)
    cause = "This home folder has no backup key."
    raise Refusal(
        "backup_key_missing", f"{cause} Give the copy that you kept with --key FILE, or --key - to paste it."
    )


def _stored(secret: str) -> list[StoredArchive]:
    with locations.refusing("Cannot list the control plane's archives"):
        if found := archives.stored(secret):
            return found
        if store.names_in(archives.ROOT, folders=True):
            cause = f"The archives in {locations.place()} were written with a different key."
            raise Refusal("wrong_backup_key", f"{cause} Check the key, and CHANGEOVER_BACKUP_BUCKET.")
    raise Refusal(
        "no_archive",
        f"There is no archive of a control plane in {locations.place()}. Set CHANGEOVER_BACKUP_BUCKET, its "
        "endpoint and the AWS_ credentials as the lost machine had them.",
    )


def _newest_of_each(found: list[StoredArchive]) -> list[str]:
    return sorted({each.installation: each.file for each in found}.values())


def _choose(found: list[StoredArchive], named: str | None) -> list[StoredArchive]:
    """Returns the archives to try, the newest first."""
    if named:
        if chosen := [each for each in found if each.file == bare(named).rpartition("/")[2]]:
            return chosen
        raise Refusal(
            "no_archive",
            f"The store has no such archive. The newest is {found[-1].file}.",
        )
    if len(newest := _newest_of_each(found)) > 1:
        cause = "Several installations have used this key, as when `up` is run on an empty metadata database."
        raise Refusal("several_installations", f"{cause} Choose with --archive: {listed(newest, 'or')}.")
    return found[::-1]


def _mention_others(say: Say) -> None:
    own = archives.this_installation()
    with suppress(Refusal), locations.refusing("Cannot list the control plane's archives"):
        if others := [each for each in archives.stored(key.ensure()) if each.installation != own]:
            say(
                "Another installation has used this key. To recover that one, stop this one and add "
                f"--replace --archive {listed(_newest_of_each(others), 'or')}."
            )


@contextmanager
def _newest_whole(found: list[StoredArchive], secret: str, say: Say) -> Iterator[tuple[Contents, Manifest]]:
    for each in found:
        with archive.workspace(settings.HOME.private) as contents:
            try:
                manifest = _fetch(each, contents, secret)
            except Refusal as refusal:
                if (
                    refusal.code not in ("damaged_archive", "foreign_archive", "wrong_backup_key")
                    or each == found[-1]
                ):
                    raise
                say(f"{each.file} is damaged. Trying the one before.")
                continue
            yield contents, manifest
            return


def _fetch(stored: StoredArchive, contents: Contents, secret: str) -> Manifest:
    with locations.refusing(f"Cannot fetch {stored.name}"), store.opened(stored.name) as file:
        return restoring.read(file, contents, secret)


def _keep_sql(contents: Contents) -> None:
    # First: once the home has the keys, a second try takes it for whole.
    after_restore.distrust_host(contents.keys["host.id"])
    restore.take_keys(contents.keys)
    require_right_key()
    ensure_migrated()
