import os
import subprocess
import sys
import time
from argparse import SUPPRESS, ArgumentParser
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import redis
from django.conf import settings
from django.core.management import BaseCommand
from django.db import connections

from changeover_cli import from_store, host_options, key_option, web_options
from changeover_cli.restoring import Choices
from changeover_cli.signals import interrupt_on_stop_signals
from controlplane import heartbeats, preconditions
from controlplane.instance_lock import control_plane, lock_home
from controlplane.process_commands import CHANGEOVER
from controlplane.refusals import Refusal
from controlplane.supervisor import die_with_parent, say
from controlplane.text import bare
from provisioning.hosts import edits, registration
from provisioning.models import Host
from provisioning.recovery import progress, services


class Command(BaseCommand):
    help = (
        "Brings back the control plane and every database whose files are gone, from the backup store, "
        "and then keeps running as `up` does. If `up` is running already, it recovers the databases and "
        "exits. It is safe to repeat."
    )
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        key_option.add_to(parser)
        parser.add_argument("--archive", metavar="NAME", help="an archive in the store; default: the newest")
        parser.add_argument(
            "--replace", action="store_true", help="replace an existing metadata database and keys"
        )
        parser.add_argument(
            "--sqlite", action="store_true", help="restore an archive of PostgreSQL into SQLite"
        )
        parser.add_argument(
            "--keep-access",
            action="store_true",
            help="keep the archive's tokens, passwords and roles, even those that were revoked since",
        )
        parser.add_argument(
            "--write-off",
            action="append",
            default=[],
            metavar="ADDRESS",
            help="an agent's host that is lost for good; its databases come back on the others",
        )
        parser.add_argument("--follow", action="store_true", help=SUPPRESS)
        web_options.add_to(parser)
        host_options.add_to(parser)

    def handle(self, *, key: str | None, archive: str | None, replace: bool, **options: Any) -> None:
        # It then removes its drafts, which hold the keys.
        interrupt_on_stop_signals()
        if options["follow"]:
            # This ends with its parent, which is about to become `up`.
            while not control_plane(settings.HOME):
                time.sleep(0.5)
            _follow()
        preconditions.require_no_agent()
        given = key_option.read(key) if key else ""
        if control_plane(settings.HOME) and not replace:
            preconditions.require_sql()
            from_store.require_same_installation(given, archive)
            _write_off(options["write_off"])
            _follow()
        # `up` takes the lock for itself.
        lock_home(settings.HOME, across_exec=False)
        preconditions.require_free_port(options["bind"], options["port"])
        preconditions.require_public_url()
        preconditions.require_redis()
        host = registration.checked_fields(host_options.given(options))
        from_store.restore_if_lost(
            Choices(given, replace, options["sqlite"], options["keep_access"]), archive, say
        )
        services.take_address(host.get("address"))
        services.mark_emptied_members()
        _write_off(options["write_off"])
        _become_up({"port": options["port"], "bind": options["bind"], **host})


def _write_off(typed: list[str]) -> None:
    agents = {host.address: host for host in Host.objects.filter(is_agent=True)}
    addresses = [bare(each).lower() for each in typed]
    if unknown := [address for address in addresses if address not in agents]:
        known = f"Agents have {', '.join(sorted(agents))}." if agents else "There are no agents."
        raise Refusal("unknown_host", f"No agent has the address {unknown[0]!r}. {known}")
    for address in addresses:
        edits.write_off(None, agents[address])


def _become_up(options: dict[str, Any]) -> NoReturn:
    """Runs `up` afresh, since the keys have changed. Another process follows the recoveries."""
    connections.close_all()
    os.environ["CHANGEOVER_HOME"] = str(settings.HOME.root)
    subprocess.Popen(
        [*CHANGEOVER, "recover", "--follow"],
        stdin=subprocess.DEVNULL,
        preexec_fn=partial(die_with_parent, os.getpid()),
    )
    arguments = [
        f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value is not None
    ]
    os.execv(sys.executable, [*CHANGEOVER, "up", *arguments])


def _follow() -> NoReturn:
    while not _are_workers_up():
        progress.require_up()
        time.sleep(0.5)
    sys.exit(0 if progress.Progress(say).follow() else 1)


def _are_workers_up() -> bool:
    with suppress(redis.RedisError):
        return "operations" not in heartbeats.silent_workers()
    return False
