"""The `changeover` command, which is also `manage.py`."""

import os
import signal
import sys
from difflib import get_close_matches
from importlib.metadata import version

from django.core.management import execute_from_command_line

from controlplane.refusals import Refusal

COMMANDS = {
    "Running": {
        "up": "Run the control plane",
        "agent": "Run this machine as an additional host",
        "down": "Stop the control plane or agent, and the databases on this host",
        "doctor": "Check this host, and say how to fix what is wrong",
        "demo": "Create a busy sample database, and change its version",
    },
    "Access": {
        "token": "Print an API token for a user, who is created if new",
        "reset_two_factor": "Turn off two-factor login for someone who has lost their device",
        "keys": "Print the keys with which an agent joins",
        "rotate_key": "Replace the key that encrypts the stored secrets",
        "heroku_manifest": "Print the Heroku add-on's manifest",
    },
    "Recovery": {
        "recover": "Bring back the control plane and every database from the backup store",
        "backup_key": "Print the key that opens every backup, or confirm the copy that you keep",
        "backup": "Write the control plane's own state to an archive",
        "restore": "Restore the control plane from an archive",
        "readmit": "Readmit the teammates that a restore has suspended",
        "upload_backups": "Copy the databases' backups from local disk to a bucket",
    },
}
# For developers. Others of Django's, such as `flush`, would make the control plane forget its databases.
DJANGO_COMMANDS = ("check", "dbshell", "makemigrations", "migrate", "shell", "showmigrations", "spectacular")


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "controlplane.settings")
    try:
        _run(sys.argv[1:])
    except Refusal as refusal:
        sys.exit(f"changeover: {refusal}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _run(arguments: list[str]) -> None:
    match arguments:
        case [] | ["help"] | ["help", "--help" | "-h"] | ["--help" | "-h", *_]:
            print(_usage())
        case ["--version" | "version"]:
            print(version("changeover"))
        case ["help", command, *_] | [command, *_]:
            _require_known(command)
            execute_from_command_line(["changeover", *arguments])


def _require_known(command: str) -> None:
    own = [name for group in COMMANDS.values() for name in group]
    if command not in (*own, *DJANGO_COMMANDS):
        guess = "".join(f" Did you mean `{name}`?" for name in get_close_matches(command, own, 1))
        cause = f"There is no command {command!r}.{guess}"
        raise Refusal("unknown_command", f"{cause} `changeover --help` lists them.")


def _usage() -> str:
    groups = (
        "\n".join([f"{title}:", *(f"  {name:<17}{summary}" for name, summary in group.items())])
        for title, group in COMMANDS.items()
    )
    ending = "`changeover COMMAND --help` lists a command's options."
    return "\n\n".join(["usage: changeover COMMAND [OPTIONS]", *groups, ending])


if __name__ == "__main__":
    main()
