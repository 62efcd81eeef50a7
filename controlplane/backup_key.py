"""The key to everything in the backup store: an age identity, whose text is also restic's password."""

import hashlib
from pathlib import Path
from typing import IO

import pyrage
from pyrage.x25519 import Identity

from controlplane.files import flush_to_disk, write_atomically
from controlplane.home import Home
from controlplane.refusals import Refusal


class OtherKey(Exception):
    """The file was encrypted with another key."""


class Altered(Exception):
    """The file is cut short, or was changed after it was encrypted."""


def generate() -> str:
    return str(Identity.generate())


def read(home: Home) -> str:
    """Returns the home's key, or "" if it has none."""
    return home.backup_key.read_text(errors="replace").strip() if home.backup_key.exists() else ""


def keep(home: Home, key: str) -> None:
    """Makes this the home's key. An earlier one stays beside it."""
    if key == (own := read(home)):
        return
    if own:
        # It may be the only way into another installation's backups.
        write_atomically(
            home.backup_key.with_suffix(f".replaced-{fingerprint(own)}"), f"{own}\n", durable=True
        )
    write_atomically(home.backup_key, f"{key}\n", durable=True)
    flush_to_disk(home.private)


def is_valid(key: str) -> bool:
    try:
        Identity.from_str(key)
    except pyrage.IdentityError:
        return False
    return True


def fingerprint(key: str) -> str:
    """Returns a name for the key that gives nothing away, not even its public half."""
    return hashlib.sha256(key.encode()).hexdigest()[:16]


def encrypt(key: str, data: bytes) -> bytes:
    return pyrage.encrypt(data, [Identity.from_str(key).to_public()])


def decrypt(key: str, data: bytes, name: str | Path) -> bytes:
    try:
        return pyrage.decrypt(data, [Identity.from_str(key)])
    except pyrage.DecryptError as error:
        if "No matching keys" in str(error):
            raise wrong_key(name) from None
        raise


class _Writer:
    """Remembers a write that failed. pyrage drops the error of its last one, and rewords the others."""

    def __init__(self, target: IO[bytes]) -> None:
        self.target, self.errors = target, list[OSError]()

    def write(self, data: bytes) -> int:
        try:
            return self.target.write(data)
        except OSError as error:
            self.errors.append(error)
            raise

    def flush(self) -> None:
        """The target's owner does that."""

    def __enter__(self) -> "_Writer":
        return self

    def __exit__(self, *_: object) -> None:
        if self.errors:
            raise self.errors[0]


def encrypt_file(key: str, source: IO[bytes], target: IO[bytes]) -> None:
    with _Writer(target) as writer:
        pyrage.encrypt_io(source, writer, [Identity.from_str(key).to_public()])


def decrypt_file(key: str, source: IO[bytes], target: IO[bytes]) -> None:
    with _Writer(target) as writer:
        try:
            pyrage.decrypt_io(source, writer, [Identity.from_str(key)])
        except (pyrage.DecryptError, OSError) as error:
            raise OtherKey if "No matching keys" in str(error) else Altered from None


def wrong_key(name: str | Path) -> Refusal:
    cause = f"The backup key does not decrypt {name}: it was written with another key, or is damaged."
    return Refusal("wrong_backup_key", cause)
