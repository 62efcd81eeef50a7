"""A file system of a test's own, so that filling it leaves the machine's disk alone. It needs root."""

import os
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress


def mount_small_disk(folder, megabytes):
    """It takes over the folder's contents. For a stack's home, which is unmounted when it is cleared."""
    before = os.open(folder, os.O_PATH)
    try:
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tests", folder], check=True)
        subprocess.run(["cp", "--archive", f"/proc/{os.getpid()}/fd/{before}/.", folder], check=True)
    finally:
        os.close(before)


@contextmanager
def kept_full(folder):
    """As by a runaway program, which also takes whatever others set free."""
    assert folder.is_mount(), "This would fill the machine's own disk."
    path, over = folder / "filler", threading.Event()

    def fill():
        while free := shutil.disk_usage(folder).free:
            with suppress(OSError):
                os.posix_fallocate(filler.fileno(), path.stat().st_size, min(free, 64 * 2**20))

    def keep_filling():
        while not over.wait(0.02):
            fill()

    with path.open("wb") as filler:
        fill()
        (thread := threading.Thread(target=keep_filling)).start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            path.unlink()
