"""The subprocess's side of imports/questions.py: JSON on standard input, and JSON on standard output."""

import sys
from collections.abc import Callable

import msgspec

from controlplane.refusals import Refusal
from controlplane.text import one_line
from provisioning.drivers.job_types import Args


def answer(args_type: type[Args], work: Callable[[Args], object]) -> None:
    try:
        reply = work(msgspec.json.decode(sys.stdin.buffer.read(), type=args_type))
    except Refusal as refusal:
        reply = {"code": refusal.code, "cause": one_line(str(refusal)), "field": refusal.field}
    sys.stdout.buffer.write(msgspec.json.encode(reply))
