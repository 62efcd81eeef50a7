"""The checks of `changeover doctor`, in the order shown."""

from collections.abc import Callable, Iterator
from functools import partial

from django.conf import settings
from django.db import DatabaseError

from alerts.doctor import channels
from controlplane.instance_lock import control_plane
from controlplane.refusals import Refusal
from provisioning.doctor import home, machine, recovery, services, state
from provisioning.doctor.findings import Fault, Finding, Findings, NotChecked

Check = Callable[[], Findings]
Result = tuple[str, list[Finding]]


def examine(bind: str, port: int) -> Iterator[Result]:
    running = control_plane(settings.HOME)
    this = machine.Machine(pid=str(running.pid) if running else "self")
    checks: dict[str, Check] = {
        "processor": this.processor,
        "memory": this.memory,
        "kernel": this.kernel,
        "huge pages": machine.huge_pages,
        "limits": this.limits,
        "isolation": this.capsules,
        "time service": partial(machine.time_service, machine.clock_state()),
        "permissions": home.permissions,
        "disk": home.disk,
        "file system": home.file_system,
        "binaries": home.mongodb_builds,
        "web port": partial(services.web_port, bind, port),
        "redis": services.broker,
        "workers": services.workers,
        "mail": services.mail_server,
        "backup store": services.backup_store,
        "heartbeat": services.heartbeat,
    }
    for name, check in checks.items():
        yield name, findings_of(check)
    yield from _examine_state()


def _examine_state() -> Iterator[Result]:
    lacking = ""
    for name, check in (("metadata", state.sql), ("migrations", state.schema)):
        found = [NotChecked(lacking)] if lacking else findings_of(check)
        lacking = lacking or ("It needs a reachable, migrated metadata database." if found else "")
        yield name, list(found)
    of_host = (state.key, state.clock, state.dns, state.address, state.members, state.releases)
    for check in (*of_host, recovery.backup_key, recovery.archive, channels):
        yield check.__name__.replace("_", " "), [NotChecked(lacking)] if lacking else findings_of(check)


def findings_of(check: Check) -> list[Finding]:
    found: list[Finding] = []
    try:
        found.extend(check())
    except Refusal as refusal:
        # It names the way out itself.
        found.append(Fault(str(refusal)))
    except (OSError, DatabaseError) as error:
        found.append(Fault(f"It could not be checked: {error}", "Run `doctor` as the user who runs `up`."))
    return found
