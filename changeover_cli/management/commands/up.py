import os
import socket
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from django.db import connections

from changeover_cli import host_options, web_options
from controlplane import conda, preconditions, process_commands
from controlplane.accounts import record
from controlplane.accounts.services import first_operator
from controlplane.encryption import require_right_key
from controlplane.files import write_atomically
from controlplane.instance_lock import lock_home_as_control_plane
from controlplane.schema_state import ensure_migrated
from controlplane.supervisor import SupervisorConfig, become_supervisor, say
from provisioning.backups import key
from provisioning.hosts import limitations, registration
from provisioning.recovery import kept_key

LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Command(BaseCommand):
    help = "Runs the control plane in the foreground. Stopping it leaves the databases running."
    # They follow the preconditions, whose messages say what to do.
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        web_options.add_to(parser)
        host_options.add_to(parser)

    def handle(self, *, port: int, bind: str, **options: Any) -> None:
        preconditions.require_no_agent()
        lock_home_as_control_plane(settings.HOME)
        preconditions.require_free_port(bind, port)
        preconditions.require_public_url()
        preconditions.require_redis()
        preconditions.require_sql()
        self.check()
        say(f"Starting Changeover in {settings.HOME.root}")
        _install_redis()
        ensure_migrated()
        require_right_key()
        preconditions.note_kind_of_sql()
        record.catch_up()
        registration.register_control_plane(host_options.given(options))
        for limit in limitations.limits():
            say(f"Note: {limit}")
        _show_first_login()
        _show_backup_key()
        connections.close_all()

        url = settings.PUBLIC_URL if settings.GIVEN_URL else _served_url(bind, port)
        settings.HOME.served_url.write_text(url)
        os.environ.update(CHANGEOVER_URL=url, CHANGEOVER_HOME=str(settings.HOME.root))
        become_supervisor(
            SupervisorConfig(
                children=process_commands.commands(_joined(bind, port)),
                records=str(settings.HOME.run),
                host=LOOPBACK_OF.get(bind, bind),
                port=port,
                ready_message=f"Changeover is ready at {url}",
            )
        )


def _install_redis() -> None:
    build = conda.redis_build(settings.HOME)
    if settings.PRIVATE_REDIS and not build.is_installed:
        conda.install_build(build, lambda doing: say(f"Installing Redis: {doing}"))


def _show_first_login() -> None:
    """Shows the first operator's login at once, so that a failure later in the start cannot lose it."""
    if not (login := first_operator()):
        return
    lines = "  Email:    {}\n  Password: {}\n".format(*login)
    if "NOTIFY_SOCKET" in os.environ:
        # Under systemd, the output is a journal that others read and keep.
        write_atomically(settings.HOME.first_login, lines, durable=True)
        say(f"The first operator's login is in {settings.HOME.first_login}. Delete the file once read.")
    else:
        say(f"\nLog in as the first operator. Keep the password: later runs do not show it.\n{lines}")


def _show_backup_key() -> None:
    secret = key.ensure()
    if not kept_key.claim_first_showing():
        return
    warning = "Backups are encrypted, and cannot be read without the backup key."
    # Anything but a terminal may be a log that others read and keep.
    if sys.stdout.isatty():
        check = "Keep it away from this machine, and check that copy with `changeover backup_key --confirm`."
        say(f"{warning} {check}\n  {secret}\n")
    else:
        say(f"{warning} {kept_key.ADVICE}")


def _served_url(bind: str, port: int) -> str:
    return f"http://{_joined(socket.gethostname() if bind in LOOPBACK_OF else bind, port)}"


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
