"""Commands for this machine: prepare its home folder, upload its backups, stop its servers."""

import signal
from collections.abc import Callable

from django.conf import settings
from django.db import DatabaseError
from django.utils import timezone

from controlplane.preconditions import require_sql
from controlplane.processes import Process
from controlplane.refusals import Refusal
from provisioning.backups import locations
from provisioning.domain.observation import MemberRole
from provisioning.drivers import isolation, store
from provisioning.drivers.jobs import jobs_in
from provisioning.drivers.mongod import Mongod, running_in
from provisioning.drivers.unix_users import prepare_user
from provisioning.models import Host, Member
from provisioning.models.hosts import silent_before
from provisioning.runtime import members, processes

# A member that is shutting down is killed only once it has logged nothing for this long.
SILENT_SECONDS = 120


def prepare_home() -> None:
    home = settings.HOME
    prepare_user(settings.HOST_ID, home.root, home.programs, home.members)


def upload_backups() -> int:
    """Copies local backups to the bucket and returns the file count. It is repeatable and deletes none."""
    if not locations.bucket():
        raise Refusal("no_bucket", "Set CHANGEOVER_BACKUP_BUCKET, to which the backups are to be copied.")
    # They would go on storing on local disk. The next start runs them again.
    _stop_jobs()
    root = settings.HOME.backups
    files = [path for path in sorted(root.rglob("*")) if path.is_file()]
    for path in files:
        name = str(path.relative_to(root))
        try:
            store.copy_in(name, path.read_bytes())
        except Exception as error:  # Each kind of store has errors of its own.
            raise Refusal("store_unavailable", f"Cannot copy {name} to the bucket: {error}") from None
    return len(files)


def _stop_jobs() -> None:
    for job in jobs_in(settings.HOME.jobs):
        job.stop()


def stop_everything(say: Callable[[str], None]) -> None:
    """Stops this host's jobs and servers. Members keep `should_run`, so the next `up` starts them again."""
    _stop_jobs()
    running, known = running_in(settings.HOME), _mark_down()
    if unknown := running.keys() - known.keys():
        say(
            f"The metadata database (DATABASE_URL) is unreadable or has no record of {len(unknown)} of the "
            "servers. Those are stopped too."
        )
    # Routers let their work finish. Then primaries: while their secondaries run, those get the last writes.
    routers, primaries = (
        {name for name in running if name in known and known[name].role == role}
        for role in (MemberRole.ROUTER, MemberRole.PRIMARY)
    )
    for group in (routers, primaries, running.keys() - routers - primaries):
        _stop([(name, str(known.get(name, name)), running[name]) for name in sorted(group)], say)
    isolation.remove_cgroups(settings.HOME)


def _mark_down() -> dict[str, Member]:
    """Marks this host's members down, and returns their earlier rows, or none if those are unreadable."""
    try:
        require_sql()
        here = Member.objects.filter(host=settings.HOST_ID)
        known = {str(member.pk): member for member in here.only("address", "role")}
        here.update(role=MemberRole.DOWN, seen_at=timezone.now(), restarts=0)
        # Silent from now on, so that nothing new is placed here.
        Host.objects.filter(pk=settings.HOST_ID, is_agent=True).update(seen_at=silent_before())
    except (Refusal, DatabaseError):
        return {}
    return known


def _stop(running: list[tuple[str, str, Process]], say: Callable[[str], None]) -> None:
    for _, member, process in running:
        say(f"Stopping {member}")
        process.send(signal.SIGTERM)
        process.send(signal.SIGCONT)
    for name, member, process in running:
        while not process.ends_within(SILENT_SECONDS):
            mongod = Mongod(settings.HOME, name, members.member_user())
            if processes.signal_to_stop(mongod, process, SILENT_SECONDS, SILENT_SECONDS):
                say(
                    f"{member} made no progress for {SILENT_SECONDS} s; killing it. "
                    "Its journal keeps the data."
                )
                process.ends_within(10)
                break
            say(f"{member} is still shutting down")
