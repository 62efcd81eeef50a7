"""The parser, and the options that several commands share."""

import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, _SubParsersAction
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn

from changeover_client.errors import BadInput
from changeover_client.exits import Exit
from changeover_client.session import Session
from changeover_client.text import bare

if TYPE_CHECKING:
    Commands = _SubParsersAction["Parser"]
else:
    Commands = _SubParsersAction

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"\d{1,9}(?:\.\d+)?"
_TERM = rf"({_NUMBER}) ?((?:sec|second|min|minute|hr|hour|day)s?|s|m|h|d)(?![a-z])(?:,? and |,? ?)"
# A token, key or URL that was typed as an argument is not repeated into a log.
_SECRET = re.compile(r"(?is)(mongodb(\+srv)?|https?)://.*|\b[0-9a-z]{32,}\b")


@cache
def _common_options() -> ArgumentParser:
    """Each level has them, so that they work before and after the command. Their defaults are in `cli`."""
    parser = ArgumentParser(add_help=False)
    common = parser.add_argument_group("common options", argument_default=SUPPRESS)
    common.add_argument("--url", help="Changeover's address (default: $CHANGEOVER_URL)")
    common.add_argument("--token-file", metavar="FILE", help="read the token here, not $CHANGEOVER_TOKEN")
    common.add_argument("--team", help="a team's name or id (default: $CHANGEOVER_TEAM, or your own)")
    common.add_argument("--json", action="store_true", help="print the result, or the error, as JSON")
    common.add_argument("-q", "--quiet", action="store_true", help="print no progress")
    common.add_argument(
        "--retry-for",
        type=seconds,
        metavar="TIME",
        help="how long to retry an unreachable server (default: 5m)",
    )
    return parser


class Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, parents=[_common_options()], **options)

    def error(self, message: str) -> NoReturn:
        raise BadInput("usage", f"{_SECRET.sub('[hidden]', message)}. See `{self.prog} --help`.")


def command(commands: Commands, name: str, run: Callable[[Session], Exit]) -> Parser:
    """Adds a command. Its function's docstring is its help, and the first line its summary."""
    text = run.__doc__ or ""
    parser = commands.add_parser(name, help=text.partition("\n")[0], description=text)
    parser.set_defaults(run=run)
    return parser


def database_command(commands: Commands, name: str, run: Callable[[Session], Exit]) -> Parser:
    parser = command(commands, name, run)
    parser.add_argument("database", help="its name or id")
    return parser


def add_waiting(parser: Parser, *, is_optional: bool = True) -> None:
    parser.set_defaults(wait=True)
    if is_optional:
        parser.add_argument("--no-wait", dest="wait", action="store_false", help="start it, and return")
    parser.add_argument("--timeout", type=seconds, metavar="TIME", help="stop waiting after, say, 90s or 2h")
    parser.add_argument(
        "--keep-waiting", action="store_true", help="keep waiting while it is paused or needs approval"
    )


def add_starting(parser: Parser, dry_run: str = "") -> None:
    """Adds the options of a command that starts work. `dry_run` says what its dry run shows."""
    add_waiting(parser)
    parser.add_argument(
        "--idempotency-key",
        dest="key",
        default="",
        help="repeating the command with this key starts nothing new",
    )
    if dry_run:
        parser.add_argument("--dry-run", action="store_true", help=f"show {dry_run}, and change nothing")


def add_confirmation(parser: Parser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask for the database's name")


def add_limit(parser: Parser) -> None:
    parser.add_argument("--limit", type=count, default=50, help="show at most this many (default: 50)")


def count(typed: str) -> int:
    if not typed.strip().isdecimal():
        raise ArgumentTypeError(f"{typed!r} is not a whole number")
    return min(int(typed), 2**31)


def seconds(typed: str) -> float:
    """Parses how long this program itself waits. The server reads every other time, and knows more forms."""
    text = " ".join(bare(typed).lower().split())
    if clock := re.fullmatch(r"(\d{1,4}):([0-5]\d)(?::([0-5]\d))?", text):
        text = "{}h{}m{}s".format(*clock.groups("0"))
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not re.fullmatch(f"(?:{_TERM})+", text):
        raise ArgumentTypeError(f"{typed!r} is not a length of time, such as 90s, 15 minutes or 1h30m")
    return sum(float(number) * UNITS[unit[0]] for number, unit in re.findall(_TERM, text))


def for_server(typed: str) -> int | str:
    """Passes a length of time on as it was typed, and a whole number as a number."""
    if not (text := bare(typed)):
        raise ArgumentTypeError("it is empty")
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else text
