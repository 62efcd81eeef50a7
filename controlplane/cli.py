"""The `changeover` command, which is also `manage.py`."""

import os
import signal
import sys

from django.core.management import execute_from_command_line

from controlplane.refusals import Refusal


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "controlplane.settings")
    try:
        execute_from_command_line(["changeover", *sys.argv[1:]])
    except Refusal as refusal:
        sys.exit(f"changeover: {refusal}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
