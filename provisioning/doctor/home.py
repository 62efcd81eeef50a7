"""Checks of CHANGEOVER_HOME: its permissions, its disk and its MongoDB binaries."""

import os
import shutil
import stat
from pathlib import Path

from django.conf import settings

from controlplane.state.backup import KEY_FILES
from provisioning.doctor.findings import Caution, Fault, Findings, NotChecked
from provisioning.drivers import programs
from provisioning.drivers.unix_users import closed_above
from provisioning.runtime import members

FULL_SHARE = 0.9
LEAST_INODES = 10_000
UNFIT = dict.fromkeys(("tmpfs", "ramfs"), "is emptied by a reboot") | dict.fromkeys(
    ("nfs", "nfs4", "cifs", "smb3", "9p", "vboxsf"), "may not keep the locks that SQLite and MongoDB rely on"
)


def permissions() -> Findings:
    home = settings.HOME
    for path in filter(Path.exists, (home.private, *(home.private / name for name in KEY_FILES))):
        if (found := path.stat()).st_mode & 0o077:
            yield Fault(f"{path} is open to other users.", f"Run `chmod go-rwx {path}`.")
        if found.st_uid != os.geteuid():
            yield Fault(f"{path} belongs to another user.", "Run every command as the user who runs `up`.")
    for path in (home.root, home.programs, home.members):
        if path.stat().st_mode & stat.S_IWOTH:
            yield Fault(f"Any user can replace what is in {path}.", f"Run `chmod o-w {path}`.")
    if os.geteuid() == 0 and (closed := closed_above(home.root)):
        yield Fault(
            f"Members run as unprivileged users, who cannot enter {closed}.",
            "Set CHANGEOVER_HOME to a folder outside it, such as /var/lib/changeover.",
        )


def disk() -> Findings:
    fix = "Enlarge the disk, or delete databases and backups that are not needed."
    for folder in {at.stat().st_dev: at for at in (settings.HOME.private, settings.HOME.members)}.values():
        usage, files = shutil.disk_usage(folder), os.statvfs(folder)
        free = f"The disk of {folder} has {usage.free // 2**20:,} MB free"
        if usage.free < settings.MIN_FREE_DISK_MB * 2**20:
            yield Fault(f"{free}. Below {settings.MIN_FREE_DISK_MB:,} MB nothing is created or changed.", fix)
        elif usage.used > FULL_SHARE * (usage.used + usage.free):
            yield Caution(f"{free}, and is over {FULL_SHARE:.0%} full.", fix)
        if files.f_files and files.f_favail < LEAST_INODES:
            yield Fault(f"The disk of {folder} can take only {files.f_favail:,} more files.", fix)


def file_system(mounts: Path = Path("/proc/self/mounts")) -> Findings:
    fix = "Put CHANGEOVER_HOME on a local disk, with XFS or ext4."
    kind, _ = _mount_of(settings.HOME.members, mounts)
    if kind in UNFIT:
        yield Fault(f"{settings.HOME.members} is on {kind}, which {UNFIT[kind]}.", fix)
    if "noexec" in _mount_of(settings.HOME.programs, mounts)[1]:
        yield Fault(f"No binary can run from {settings.HOME.programs}.", "Mount it without noexec.")


def _mount_of(folder: Path, mounts: Path) -> tuple[str, list[str]]:
    """Returns the type and options of a path's mount. Of two at one place, the later hides the earlier."""
    entries = (line.split() for line in mounts.read_text(errors="replace").splitlines())
    found = {
        Path(at.replace("\\040", " ")): (kind, options.split(",")) for _, at, kind, options, *_ in entries
    }
    real = folder.resolve()
    return next((found[at] for at in (real, *real.parents) if at in found), ("", []))


def mongodb_builds() -> Findings:
    if not (links := sorted(settings.HOME.programs.glob("mongodb-[0-9]*"))):
        yield NotChecked("No version is installed yet.")
        return
    try:
        # Run the binaries as members do: not as root, and without the secrets in the environment.
        popen = members.member_user().popen
    except KeyError:
        yield NotChecked("The Unix user that runs members is created at the next start.")
        return
    for link in links:
        if fault := programs.why_unrunnable(settings.HOME, link.name.removeprefix("mongodb-"), **popen):
            fix = f"If its files are damaged, remove {link.resolve()} and {link}."
            yield Fault(fault, f"{fix} Then create a database on that version here, which installs it.")
