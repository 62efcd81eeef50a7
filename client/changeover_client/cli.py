"""The command `changeoverctl`."""

import io
import os
import signal
import sys
from argparse import Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence

from changeover_client.arguments import Parser
from changeover_client.commands import (
    alerts,
    backups,
    campaigns,
    catalogue,
    channels,
    databases,
    migration,
    operations,
    versions,
)
from changeover_client.errors import ChangeoverError
from changeover_client.exits import MEANINGS, Exit, exit_for
from changeover_client.output import Output
from changeover_client.session import Session

DESCRIPTION = "Manage MongoDB databases on a Changeover. Set CHANGEOVER_URL and CHANGEOVER_TOKEN first."


def build_parser() -> Parser:
    epilog = "exit codes:\n" + "\n".join(f"  {code:<4d} {meaning}" for code, meaning in MEANINGS.items())
    parser = Parser(
        prog="changeoverctl",
        description=DESCRIPTION,
        epilog=epilog,
        formatter_class=RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (
        databases,
        versions,
        migration,
        backups,
        operations,
        alerts,
        channels,
        campaigns,
        catalogue,
    ):
        module.add_to(commands)
    return parser


def run(words: Sequence[str]) -> Exit:
    args = Namespace(
        url=os.environ.get("CHANGEOVER_URL"),
        team=os.environ.get("CHANGEOVER_TEAM") or None,
        token_file=None,
        retry_for=None,
        json=False,
        quiet=False,
    )
    try:
        session = Session(build_parser().parse_args(words or ["--help"], args))
    except ChangeoverError as error:
        return _report(Output("--json" in words), error)
    try:
        return args.run(session)
    except ChangeoverError as error:
        code = _report(session.out, error)
    except KeyboardInterrupt:
        code = Exit.INTERRUPTED
    session.out.clear()
    if session.parting_advice:
        session.out.tell(session.parting_advice)
    return code


def _report(out: Output, error: ChangeoverError) -> Exit:
    out.result({"code": error.code, "detail": error.detail, "errors": error.errors}, [])
    out.tell(f"changeoverctl: {error.detail}")
    for further in error.errors[1:]:
        out.tell(f"changeoverctl: {further['attr'] or 'also'}: {further['detail']}")
    return exit_for(error)


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return run(sys.argv[1:])
    except BrokenPipeError:
        # As with `| head`. Python would try to flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
