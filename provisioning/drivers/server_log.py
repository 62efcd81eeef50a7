"""Opening a mongod's log, and what it said before it ended."""

import errno
import json
import os
import stat
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

LISTENING = 23016
MAX_LENGTH = 4000
# They hold the customer's data, which belongs in no reason or alert, and would crowd out the cause.
DOCUMENTS = ("oplogEntry", "op", "firstOperation", "lastOperation", "doc", "document")


def open_own(path: Path, flags: int = os.O_RDONLY) -> BinaryIO | None:
    """Open a log only if it is the member's plain file: it owns the folder, and we may be root."""
    try:
        folder = path.parent.lstat()
        # Without O_NONBLOCK, opening a named pipe would wait for ever.
        descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ELOOP, errno.ENXIO, errno.EISDIR):
            return None
        raise
    found = os.fstat(descriptor)
    is_plain = stat.S_ISDIR(folder.st_mode) and stat.S_ISREG(found.st_mode) and found.st_nlink == 1
    if is_plain and found.st_uid == folder.st_uid:
        return os.fdopen(descriptor, "rb")
    os.close(descriptor)
    return None


def entries(text: str) -> Iterator[dict[str, Any]]:
    for line in text.splitlines():
        try:
            entry = json.loads(line)
        except ValueError:
            continue
        if isinstance(entry, dict) and "msg" in entry:
            yield entry


def _quoted(entry: dict[str, Any]) -> str:
    told = {name: value for name, value in entry.get("attr", {}).items() if name not in DOCUMENTS}
    if list(told) == ["error"] and isinstance(told["error"], str):
        details = told["error"].removeprefix(" :: caused by :: ")
    else:
        details = json.dumps(told, ensure_ascii=False) if told else ""
    return f"{entry['msg']} (log id {entry.get('id')}) {details}".strip()


def has_fatal_line(log: str) -> bool:
    return any(entry.get("s") == "F" for entry in entries(log))


def last_error(log: str, output: str) -> str:
    """Return why mongod ended: its first fatal line, since later ones echo it.

    Option errors precede the log.
    """
    logged = [*entries(log), *entries(output)]
    fatal = next((entry for entry in logged if entry.get("s") == "F"), None)
    errors = [entry for entry in takewhile(lambda entry: entry is not fatal, logged) if entry.get("s") == "E"]
    if fatal and fatal.get("c") == "ASSERT" and errors:
        # An assertion names only a place in the server's source.
        return f"{_quoted(fatal)}, after: {_quoted(errors[-1])}"[:MAX_LENGTH]
    if fatal or errors:
        return _quoted(fatal or errors[-1])[:MAX_LENGTH]
    plain = [line for line in output.splitlines() if line.strip() and not line.startswith(("{", "try '"))]
    return " ".join(plain[-3:])[:MAX_LENGTH]
