"""Names the system that an official build is for, or that a host has, such as `debian12-x86_64`."""

import re
from collections.abc import Mapping

_REBUILDS_OF_RHEL = ("rhel", "almalinux", "centos", "ol", "rocky")
_FAMILIES = dict.fromkeys(_REBUILDS_OF_RHEL, "rhel") | {
    "amzn": "amazon",
    "debian": "debian",
    "opensuse-leap": "suse",
    "sles": "suse",
}
# Mint and the like number their own releases, and name the Ubuntu that they are made from.
_UBUNTU_CODENAMES = {"bionic": "18.04", "focal": "20.04", "jammy": "22.04", "noble": "24.04"}
_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}
MAX_LENGTH = 60


def of_host(os_release: Mapping[str, str], machine: str) -> str:
    """Returns a host's system, from its /etc/os-release and `uname -m`."""
    name, release = os_release.get("ID", "linux"), os_release.get("VERSION_ID", "")
    if base := _UBUNTU_CODENAMES.get(os_release.get("UBUNTU_CODENAME", "")):
        name, release = "ubuntu", base
    if name in _FAMILIES:
        name, release = _FAMILIES[name], release.partition(".")[0]
    return _joined(name + release.replace(".", ""), machine)


def of_build(target: str, arch: str) -> str:
    """Returns a build's system. The feed's `rhel8`, `rhel80` and `rhel88` are all for RHEL 8."""
    return _joined(re.sub(r"^(rhel(?:[6-9]|1\d))\d?$", r"\1", target), arch)


def _joined(target: str, arch: str) -> str:
    name = f"{target}-{_ARCHITECTURES.get(arch.lower(), arch)}".lower()
    return re.sub(r"[^a-z0-9_-]", "", name)[:MAX_LENGTH]
