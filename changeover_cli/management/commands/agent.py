import os
import sys
from argparse import ArgumentParser
from getpass import getpass
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from django.db import connections

from changeover_cli import host_options
from controlplane import preconditions, process_commands
from controlplane.instance_lock import lock_home_as_control_plane
from controlplane.keys import Keys
from controlplane.refusals import Refusal
from controlplane.supervisor import SupervisorConfig, become_supervisor, say
from provisioning.hosts import limitations, registration

MOST_CHARACTERS = 65536


class Command(BaseCommand):
    help = (
        "Runs this machine as an additional host, in the foreground. Stopping it leaves its members running."
    )
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--keys",
            metavar="FILE",
            help="the first time: a file with what `changeover keys` prints, or - for standard input",
        )
        parser.add_argument(
            "--replace-host", action="store_true", help="take the place of the lost host that had --address"
        )
        host_options.add_to(parser)

    def handle(self, *, keys: str | None, replace_host: bool, **options: Any) -> None:
        lock_home_as_control_plane(settings.HOME, across_exec=not replace_host)
        preconditions.require_shared_services()
        preconditions.require_redis()
        preconditions.require_sql()
        preconditions.require_same_schema()
        preconditions.require_same_time()
        if not keys:
            registration.require_not_removed()
        held = Keys.parse(_read(keys)) if keys else Keys.of_this_home()
        if replace_host:
            registration.take_place_of_lost_host(held, host_options.given(options))
        host = registration.join(held, host_options.given(options))
        if replace_host:
            # Afresh, since the settings hold the host's id.
            os.execv(sys.executable, [*process_commands.CHANGEOVER, "agent"])
        say(f"Starting the agent of {host} ({host.address}) in {settings.HOME.root}")
        for limit in limitations.limits():
            say(f"Note: {limit}")
        connections.close_all()

        os.environ["CHANGEOVER_HOME"] = str(settings.HOME.root)
        become_supervisor(
            SupervisorConfig(children=process_commands.agent_commands(), records=str(settings.HOME.run))
        )


def _read(source: str) -> str:
    try:
        if source == "-":
            return getpass("Keys: ") if sys.stdin.isatty() else sys.stdin.read(MOST_CHARACTERS)
        with Path(source).open() as file:
            return file.read(MOST_CHARACTERS)
    except (OSError, EOFError, UnicodeError) as error:
        # Not the name: it may be the keys themselves, given by mistake.
        cause = getattr(error, "strerror", None) or "it is not text"
        raise Refusal("invalid_keys", f"Cannot read the file that --keys names: {cause}.") from None
