"""Backing up the control plane: SQL, and what in the home it cannot be used without."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from django.conf import settings
from django.db.models import Q

from controlplane import encryption, key_rotation
from controlplane.files import flush_to_disk
from controlplane.refusals import Conflict, Refusal
from controlplane.state import archive, tables
from controlplane.state.archive import Manifest

KEY_FILES = ("secret.key", "encryption.key", "encryption.retired", "host.id")


def keys_in_home() -> dict[str, str]:
    paths = (settings.HOME.private / name for name in KEY_FILES)
    return {path.name: path.read_text(errors="replace").strip() for path in paths if path.exists()}


def require_own_schema(purpose: str) -> None:
    if not (applied := tables.applied_migrations()):
        cause = f"The metadata database is empty, so there is nothing to {purpose}."
        raise Refusal("sql_empty", f"{cause} Give the CHANGEOVER_HOME and DATABASE_URL of `up`.")
    if tables.unknown_among(applied):
        raise Refusal(
            "other_release",
            "The metadata database was migrated by a later release. Run this command with that release.",
        )


def back_up(
    target: IO[bytes], key: str, is_migrated: bool = False, omitted: Mapping[str, Q] | None = None
) -> Manifest:
    """Writes an archive, unencrypted if `key` is empty. `omitted` names rows to leave out, by table."""
    with key_rotation.keys_locked(), archive.workspace(settings.HOME.private) as contents:
        manifest = tables.dump(contents, is_migrated, omitted)
        contents.put_keys(keys_in_home())
        if not tables.opens(contents, manifest, is_migrated):
            raise encryption.wrong_key()
        archive.pack(contents, manifest, target, key)
    return manifest


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """Opens a new file that appears whole or not at all, and that only its owner can read."""
    if path.exists():
        raise Conflict("file_exists", f"{path} exists, and is not overwritten. Give another name.")
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
        try:
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).rename(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)
    flush_to_disk(path.parent)
