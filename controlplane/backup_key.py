"""The key to everything in the backup store: an age identity, whose text is also restic's password."""

import hashlib
from pathlib import Path

import pyrage
from pyrage.x25519 import Identity

from controlplane.home import Home
from controlplane.refusals import Refusal


def generate() -> str:
    return str(Identity.generate())


def read(home: Home) -> str:
    """Returns the home's key, or "" if it has none."""
    return home.backup_key.read_text(errors="replace").strip() if home.backup_key.exists() else ""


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


def wrong_key(name: str | Path) -> Refusal:
    cause = f"The backup key does not open {name}: it was written with another key, or is damaged."
    return Refusal("wrong_backup_key", cause)
