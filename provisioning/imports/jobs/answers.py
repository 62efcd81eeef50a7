"""The subprocess's side of imports/questions.py: JSON on standard input, and JSON on standard output."""

import json
import sys
from collections.abc import Callable

import msgspec

from controlplane.refusals import Refusal


def answer(work: Callable[..., object]) -> None:
    try:
        reply = {"result": work(**json.load(sys.stdin))}
    except Refusal as refusal:
        reply = {"code": refusal.code, "cause": str(refusal)}
    sys.stdout.buffer.write(msgspec.json.encode(reply))
