"""The options by which `up` and `agent` describe their host."""

from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from controlplane.text import bare

NAMES = ("address", "name", "zone", "capacity_mb")


def add_to(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("this host", "Each is remembered until it is given again.")
    group.add_argument(
        "--address", help="the IPv4 address or DNS name at which other hosts and applications reach members"
    )
    group.add_argument("--name", help="default: the machine's")
    group.add_argument("--zone", help="give the same one to hosts that can fail together, as in a rack")
    group.add_argument("--capacity-mb", type=_megabytes, metavar="N", help="the memory that members may use")


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in NAMES if options[name] is not None}


def _megabytes(typed: str) -> int:
    if not ((text := bare(typed)).isdecimal() and len(text) < 12):
        raise ArgumentTypeError(f"{typed!r} is not a whole number of megabytes, such as 16384")
    return int(text)
