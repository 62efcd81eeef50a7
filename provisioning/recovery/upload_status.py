"""How the uploads of the control plane's archives stand. It is in a file, so that it outlasts SQL."""

from datetime import datetime
from pathlib import Path

import msgspec
from django.conf import settings

from controlplane.files import write_atomically


class Status(msgspec.Struct):
    # Of the last archive that was stored.
    began_at: datetime | None = None
    covers: str = ""
    rows: int = 0
    failing_since: datetime | None = None
    error: str = ""


def _file() -> Path:
    return settings.HOME.run / "archive.json"


def read() -> Status:
    try:
        return msgspec.json.decode(_file().read_bytes(), type=Status)
    except (FileNotFoundError, msgspec.DecodeError):
        return Status()


def write(new: Status) -> None:
    write_atomically(_file(), msgspec.json.encode(new).decode())
