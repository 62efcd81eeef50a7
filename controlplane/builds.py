"""Programs in the home: programs/NAME is a link to a finished folder in programs/builds."""

import hashlib
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from controlplane.home import Home


@dataclass(frozen=True)
class Build:
    """An installed program. Each origin has its own folder, so no process has its files replaced.

    The folder is filled where it stays, because conda packages write their own path into their files.
    """

    home: Home
    name: str
    origin: str

    @property
    def link(self) -> Path:
        return self.home.programs / self.name

    @property
    def folder(self) -> Path:
        digest = hashlib.sha256(self.origin.encode()).hexdigest()[:10]
        return self.home.programs / "builds" / f"{self.name}-{digest}"

    @property
    def is_installed(self) -> bool:
        return self._marker.exists() and self.link.resolve() == self.folder.resolve()

    def install(self, fill: Callable[[Path], None]) -> None:
        """Calls `fill` with an empty folder, unless an earlier call has finished."""
        with self._lock:
            if not self._marker.exists():
                self._fill_afresh(fill)
            draft = self.link.with_name(f".{self.name}.link")
            draft.unlink(missing_ok=True)
            draft.symlink_to(self.folder.relative_to(self.home.programs))
            draft.replace(self.link)

    def remove(self) -> None:
        with self._lock:
            if self.is_installed:
                self.link.unlink()
            self._clear()

    @property
    def _marker(self) -> Path:
        return self.folder / ".installed"

    @property
    def _lock(self) -> FileLock:
        return FileLock(self.home.run / f"{self.folder.name}.lock")

    def _fill_afresh(self, fill: Callable[[Path], None]) -> None:
        self._clear()
        self.folder.mkdir(parents=True)
        self.folder.parent.chmod(0o755)
        try:
            fill(self.folder)
            _publish(self.folder)
        except BaseException:
            self._clear()
            raise
        self._marker.touch()

    def _clear(self) -> None:
        if self.folder.is_symlink():
            self.folder.unlink()
        elif self.folder.exists():
            self._marker.unlink(missing_ok=True)
            shutil.rmtree(self.folder)


def _publish(folder: Path) -> None:
    """Lets other users run the build, whatever the umask is."""
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
    # Otherwise a power cut could keep the marker and lose the files.
    subprocess.run(["sync", "--file-system", folder], check=True)
