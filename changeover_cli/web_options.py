"""Where the web server listens, for `up` and `doctor`."""

import ipaddress
from argparse import ArgumentParser, ArgumentTypeError

from controlplane.text import bare


def add_to(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=_port, default=8000, metavar="N", help="default: 8000")
    parser.add_argument(
        "--bind", type=_address, default="127.0.0.1", metavar="ADDRESS", help="default: 127.0.0.1"
    )


def _port(typed: str) -> int:
    text = bare(typed)
    if not (text.isdecimal() and len(text) < 6 and 0 < int(text) < 65536):
        raise ArgumentTypeError(f"{typed!r} is not a port from 1 to 65535")
    return int(text)


def _address(typed: str) -> str:
    text = bare(typed).strip("[]").lower()
    try:
        return str(ipaddress.ip_address("127.0.0.1" if text == "localhost" else text))
    except ValueError:
        raise ArgumentTypeError(f"{typed!r} is not an IP address, such as 127.0.0.1 or 0.0.0.0") from None
