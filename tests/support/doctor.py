"""Made-up machines for `doctor`, and what it finds."""

from functools import partial

from changeover_cli.doctor import findings_of
from provisioning.doctor import machine

LIMITS = "Max processes  {}  unlimited  processes\nMax open files  {}  524288  files\n"
SOUND = {
    "cpuinfo": "processor\t: 0\nflags\t\t: fpu sse2 avx avx2\n",
    "meminfo": "MemTotal:  8000000 kB\n",
    "self/limits": LIMITS.format("unlimited", 64000),
    "sys/kernel/osrelease": "6.12.48+deb13-amd64\n",
    "sys/vm/max_map_count": "1048576\n",
    "sys/vm/overcommit_memory": "0\n",
    "sys/net/ipv4/ip_local_port_range": "32768\t60999\n",
}


def found(check, *arguments):
    return [(type(f), f"{f.problem} {f.fix}") for f in findings_of(partial(check, *arguments))]


def assert_finds(kind, words, check, *arguments):
    ((actual, text),) = found(check, *arguments)
    assert actual is kind
    assert words in text


def machine_with(folder, files):
    for name, text in (SOUND | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return machine.Machine(folder)
