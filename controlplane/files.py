import os
import shutil
import tempfile
from pathlib import Path


def write_atomically(path: Path, text: str, *, durable: bool = False, owner: int = -1) -> None:
    """Replaces a file's text, so that readers never see a part. Only the file's owner can read it."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w") as draft:
            draft.write(text)
            draft.flush()
            os.fchown(descriptor, owner, -1)
            if durable:
                os.fsync(descriptor)
        Path(name).replace(path)
    except BaseException:
        # On a full disk, every try would leave one more.
        Path(name).unlink(missing_ok=True)
        raise


def free_mb(folder: Path) -> float:
    return shutil.disk_usage(folder).free / 2**20


def flush_to_disk(path: Path) -> None:
    """Flushes a file's contents, or a folder's list of names, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
