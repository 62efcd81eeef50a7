"""What a command works with: its arguments, the client and the output."""

import getpass
import json
import os
import sys
from argparse import Namespace
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from changeover_client import names
from changeover_client.client import Client
from changeover_client.errors import BadInput
from changeover_client.output import Output
from changeover_client.responses import Database, Operation
from changeover_client.text import bare, one_line

MAX_SECRET_BYTES = 65536


class Session:
    def __init__(self, args: Namespace) -> None:
        self.args, self.out = args, Output(args.json, args.quiet)
        # What to say if the command is cut short while work that it started goes on.
        self.parting_advice = ""

    @cached_property
    def client(self) -> Client:
        if not (url := self.args.url):
            raise BadInput("no_url", "Set CHANGEOVER_URL, or give --url, such as https://db.example.com.")
        if not (token := secret(self.args.token_file, "CHANGEOVER_TOKEN", "--token-file")):
            cause = "Set CHANGEOVER_TOKEN, or give --token-file. Make a token on the API tokens page."
            raise BadInput("no_token", cause)
        return Client(
            url,
            token,
            retry_seconds=self.args.retry_for,
            on_retry=lambda cause: self.out.status(f"{cause} Trying again."),
        )

    @cached_property
    def team_id(self) -> str | None:
        return None if self.args.team is None else names.find_team(self.client, self.args.team)["id"]

    @cached_property
    def database(self) -> Database:
        return names.find_database(self.client, self.args.database, self.args.team)

    @cached_property
    def operation(self) -> Operation:
        return names.find_operation(self.client, self.args.operation, self.args.team)

    @property
    def database_filter(self) -> str | None:
        return None if self.args.database is None else self.database["id"]

    def fields(self, *options: str, **more: Any) -> Any:
        """Returns the options that were given, as a request's fields of the same names."""
        every = {name: getattr(self.args, name) for name in options} | more
        return {name: value for name, value in every.items() if value is not None}

    def confirm(self, consequence: str, name: str = "") -> None:
        """Has the database's name typed again, unless --yes was given."""
        if self.args.yes:
            return
        if not sys.stdin.isatty():
            raise BadInput("not_confirmed", f"{consequence} To confirm without a terminal, add --yes.")
        self.out.tell(consequence)
        print("Type its name to confirm: ", end="", file=sys.stderr, flush=True)
        if one_line(sys.stdin.readline()) != (name or self.database["name"]):
            raise BadInput("not_confirmed", "That is not its name. Nothing was changed.")


def secret(file: str | None, variable: str, option: str, prompt: str = "") -> str:
    """Reads a secret from a file, the environment or the keyboard. Other users can see arguments."""
    if file is not None:
        return _read(file, variable, option)
    if value := bare(os.environ.get(variable, "")):
        return value
    try:
        return bare(getpass.getpass(prompt)) if prompt and sys.stdin.isatty() else ""
    except EOFError:
        return ""


def _read(file: str, variable: str, option: str) -> str:
    # No message names the file: the secret itself may have been given in its place.
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).expanduser().open("rb") as opened:
            content = opened.read(MAX_SECRET_BYTES)
        # PowerShell's `>` writes UTF-16, and Notepad a byte order mark.
        lines = [bare(line) for line in content.decode(json.detect_encoding(content)).splitlines()]
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", "it is not text")
        raise BadInput("unreadable_file", f"Cannot read the file of {option}: {cause}.") from None
    values = [line for line in lines if line and not line.startswith("#")]
    if len(values) != 1:
        raise BadInput("unreadable_file", f"The file of {option} must have one line, and has {len(values)}.")
    return bare(values[0].removeprefix("export ").removeprefix(f"{variable}="))
