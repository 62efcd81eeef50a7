"""Whether the old set is sealed, or its lock is given up. The job and its guard may both want to say.

A verdict is a symbolic link, since only one of two processes can make it. A seal's names the new set's term.
"""

from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from pymongo.errors import ConnectionFailure

from controlplane.files import flush_to_disk
from provisioning.drivers import write_lock
from provisioning.drivers.connections import Endpoint

RELEASED = "released"


def new_path(folder: Path) -> Path:
    return folder / f"verdict-{uuid4().hex}"


def _claim(path: Path, verdict: str) -> bool:
    with suppress(FileExistsError):
        path.symlink_to(verdict)
    return str(path.readlink()) == verdict


def seal(path: Path, term: int) -> bool:
    """Notes for good that the old set takes no more writes, unless this try has been given up."""
    is_sealed = _claim(path, str(term))
    flush_to_disk(path.parent)
    return is_sealed


def sealed_term(folder: Path) -> int:
    """Returns the term before the new set's first election, or 0 if the old set is not known to be sealed."""
    verdicts = (str(path.readlink()) for path in folder.glob("verdict-*"))
    return next((int(verdict) for verdict in verdicts if verdict != RELEASED), 0)


def release(primary: Endpoint, path: str) -> None:
    """Unlocks the old primary, unless it is sealed."""
    if not Path(path).parent.exists() or _claim(Path(path), RELEASED):
        try:
            write_lock.unlock(primary)
        except write_lock.StillLocking as error:
            raise ConnectionFailure(str(error)) from None
