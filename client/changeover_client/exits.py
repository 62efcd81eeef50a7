from enum import IntEnum

from changeover_client.errors import BadInput, ChangeoverError, Denied, NotFound, Refused, Unreachable


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    REFUSED = 3
    NOT_FOUND = 4
    DENIED = 5
    UNREACHABLE = 6
    NEEDS_PERSON = 7
    TIMED_OUT = 8
    INTERRUPTED = 130


MEANINGS = {
    Exit.OK: "done",
    Exit.FAILED: "the operation or campaign failed, was rolled back or was cancelled",
    Exit.USAGE: "the command was mistyped, or not confirmed",
    Exit.REFUSED: "the server refused, or a check failed; nothing was changed",
    Exit.NOT_FOUND: "no such database, team, operation or the like",
    Exit.DENIED: "the token is wrong or has expired, or its role is too low",
    Exit.UNREACHABLE: "the server gave no usable answer",
    Exit.NEEDS_PERSON: "the work is paused or needs approval",
    Exit.TIMED_OUT: "the wait ended; the work continues",
    Exit.INTERRUPTED: "Ctrl-C ended the wait; the work continues",
}
_BY_ERROR = {
    BadInput: Exit.USAGE,
    Refused: Exit.REFUSED,
    NotFound: Exit.NOT_FOUND,
    Denied: Exit.DENIED,
    Unreachable: Exit.UNREACHABLE,
}


def exit_for(error: ChangeoverError) -> Exit:
    return _BY_ERROR[type(error)]
