"""Debian's kernel under qemu, with cgroup v2 and systemd. It has no network, and cannot change our files."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from filelock import FileLock

from controlplane.supervisor import die_with_parent
from tests.support.programs import CACHE

QEMU = ["qemu-system-x86_64", "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot"]
# An empty ext4 file system, on a disk of its own.
DISK = "/run/disk"
# The guest's only way to leave something behind.
RESULTS = "/run/results"
# ext4 asks for its checksum only as it mounts.
MODULES = ("virtio_pci", "virtio_blk", "9pnet_virtio", "9p", "overlay", "crc32c_generic", "ext4")
# The root is this machine's, under a layer in memory. systemd is shown none of this machine's units.
INIT = f"""#!/busybox sh
set -e
/busybox mkdir -p /bin /dev /host /layer /new
/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod $module; done
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t tmpfs layer /layer
mkdir -m 755 /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work root /new
mount -t tmpfs -o mode=755 run /new/run
mkdir /new{DISK} /new{RESULTS}
mount -t ext4 /dev/vda /new{DISK}
mount -t 9p -o trans=virtio results /new{RESULTS}
cp -r /units /new/run/units
rm -f /new/.dockerenv
ip link set lo up
export SYSTEMD_UNIT_PATH=/run/units SYSTEMD_GENERATOR_PATH=/run/none
exec switch_root /new /lib/systemd/systemd --unit=job.service
"""
JOB = """[Unit]
Wants={others}
After={others}
SuccessAction=reboot-immediate
FailureAction=reboot-immediate

[Service]
Type=oneshot
ExecStart=/bin/sh /run/units/job.sh
StandardOutput=file:{results}/output
"""


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, timeout=600, **options)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stderr.decode()[-2000:]}"
    return done.stdout


def debian_kernel():
    """The folder of its package, which is unpacked once and never installed."""
    CACHE.create()
    folder = CACHE.root / "kernel"
    with FileLock(CACHE.run / "kernel.lock"):
        if not folder.exists():
            depends = _run("apt-cache", "depends", "linux-image-amd64").decode()
            found = re.search(r"linux-image-\d\S+", depends)
            assert found, "apt knows no linux-image-amd64. On Debian, run `apt-get update`."
            with tempfile.TemporaryDirectory(dir=CACHE.root) as work:
                _run("apt-get", "download", found[0], cwd=work)
                _run("dpkg-deb", "-x", *Path(work).glob("*.deb"), "files", cwd=work)
                Path(work, "files").rename(folder)
    return folder


def _in_loading_order(names, files):
    for name in names:
        depends = re.search(rb"\0depends=([^\0]*)", files[name].read_bytes())[1].decode()
        yield from _in_loading_order(filter(None, depends.split(",")), files)
        yield files[name]


def _initramfs(folder, kernel, units):
    for name in ("modules", "units"):
        (folder / name).mkdir(parents=True)
    files = {path.stem: path for path in kernel.rglob("*.ko")}
    for place, module in enumerate(dict.fromkeys(_in_loading_order(MODULES, files))):
        shutil.copy(module, folder / "modules" / f"{place:02}-{module.name}")
    for name, text in units.items():
        (folder / "units" / name).write_text(text)
    shutil.copy("/bin/busybox", folder)
    (folder / "init").write_text(INIT)
    (folder / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(folder)) for path in sorted(folder.rglob("*")))
    return _run("busybox", "cpio", "-o", "-H", "newc", input=names.encode(), cwd=folder)


def _qemu(options, **given):
    tied = partial(die_with_parent, os.getpid())
    return subprocess.run([*QEMU, *options], capture_output=True, text=True, preexec_fn=tied, **given)


def _accelerators():
    """qemu takes the first that opens. Without these flags, KVM may open and never boot the kernel."""
    has_extensions = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    return ["-accel", "kvm", "-accel", "tcg"] if has_extensions else ["-accel", "tcg"]


def run(command, *, cwd, env, units, results, timeout):
    """As root, once `units` (texts by name) have started. Returns all that it and the kernel printed."""
    words = ["env", *(f"{name}={value}" for name, value in env.items()), *map(str, command)]
    units = units | {
        "job.service": JOB.format(others=" ".join(units), results=RESULTS),
        "job.sh": f"cd {shlex.quote(str(cwd))} && exec {shlex.join(words)}",
        # Every service needs it.
        "sysinit.target": "[Unit]\nDescription=Nothing\n",
    }
    kernel, console, output = debian_kernel(), results / "console", results / "output"
    console.touch()
    output.touch()
    with tempfile.TemporaryDirectory(prefix="changeover-guest-", dir="/var/tmp") as work:
        Path(work, "initramfs").write_bytes(_initramfs(Path(work, "files"), kernel, units))
        _run("mkfs.ext4", "-q", "-E", "lazy_journal_init", "disk", "8G", cwd=work)
        options = [*_accelerators(), "-cpu", "max", "-m", "4G", "-serial", f"file:{console}"]
        options += ["-kernel", *kernel.glob("boot/vmlinuz-*"), "-initrd", "initramfs"]
        # On a busy machine, the kernel would find its timer too slow and give up.
        options += ["-append", "console=ttyS0 quiet panic=-1 no_timer_check mitigations=off"]
        options += ["-drive", "file=disk,format=raw,if=virtio,cache=unsafe"]
        options += ["-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"]
        options += ["-virtfs", f"local,path={results},mount_tag=results,security_model=none"]
        try:
            said = _qemu(options, cwd=work, timeout=timeout).stderr
        except subprocess.TimeoutExpired:
            said = f"The guest was still running after {timeout} s."
    return "\n".join([console.read_text(errors="replace"), output.read_text(errors="replace"), said])
