import os
import shutil
import tempfile
from pathlib import Path


def write_atomically(path: Path, text: str, *, durable: bool = False, owner: int = -1) -> None:
    """Readers see the old text or the new, never a part. Only the file's owner can read it."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
        draft.write(text)
        draft.flush()
        os.fchown(draft.fileno(), owner, -1)
        if durable:
            os.fsync(draft.fileno())
    Path(draft.name).replace(path)


def free_mb(folder: Path) -> float:
    return shutil.disk_usage(folder).free / 2**20


def flush_to_disk(path: Path) -> None:
    """A file's contents, or a folder's list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
