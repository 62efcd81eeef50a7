"""Reads the backup key from a file or from standard input, as people save and paste it."""

import codecs
import re
import sys
import unicodedata
from argparse import ArgumentParser
from getpass import getpass
from pathlib import Path

from controlplane import backup_key
from controlplane.refusals import Refusal

MOST_BYTES = 2**16
PREFIX = "AGE-SECRET-KEY-1"


def add_to(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--key",
        metavar="FILE",
        help="a file with the backup key, or - for standard input; default: the one in the home folder",
    )


def read(source: str) -> str:
    if PREFIX in source.upper():
        cause = "Other users can read a command line, so do not put the key itself there."
        raise _invalid(f"{cause} Give a file that holds it, or - to paste it.")
    try:
        if source == "-" and sys.stdin.isatty():
            return parse(getpass("Backup key: "))
        if source == "-":
            return parse(_decoded(sys.stdin.buffer.read(MOST_BYTES)))
        with Path(source).expanduser().open("rb") as file:
            return parse(_decoded(file.read(MOST_BYTES)))
    except (OSError, EOFError) as error:
        # Not the name: it may be a part of the key, given by mistake.
        cause = getattr(error, "strerror", None) or "nothing was typed"
        raise _invalid(f"Cannot read the backup key: {cause}.") from None


def _decoded(data: bytes) -> str:
    # Notepad and PowerShell can save as UTF-16.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8", "replace")


def parse(text: str) -> str:
    """Finds the key in a text, whatever its case, quotes, line breaks and comments. It has a checksum."""
    letters = re.sub(r"[^0-9A-Z]", "", unicodedata.normalize("NFKC", text).upper())
    found = [PREFIX + rest for rest in re.findall(r"AGESECRETKEY1(?=(\w{0,58}))", letters)]
    if key := next(filter(backup_key.is_valid, found), None):
        return key
    if found:
        raise _invalid("The backup key is cut short or mistyped. It has 74 characters.")
    other = " These are an agent's keys." if "CHANGEOVERKEYS" in letters else ""
    raise _invalid(f"This is not a backup key, which begins with {PREFIX}.{other}")


def _invalid(message: str) -> Refusal:
    return Refusal("invalid_backup_key", message)
