"""A running member's checkpoints, which a backup pauses so that it can read the files without a lock.

WiredTiger overwrites no block of its last checkpoint until the next one is complete. A backup is that
checkpoint and the journal up to the backup's start, and opens by ordinary crash recovery.
"""

from dataclasses import dataclass

from pymongo.errors import ConnectionFailure

from provisioning.drivers.connections import Endpoint, command, connected

USUAL_SECONDS = 60
RESUME_SECONDS = 30
# A checkpoint has to write all of the cache that is dirty.
FLUSH_SECONDS = 3600
# These can give one file a checkpoint of its own, which WiredTiger.turtle does not show.
FILE_COMMANDS = ("alter", "compact", "salvage", "verify")


@dataclass(frozen=True)
class Counters:
    """What a server has done since it started. If it is equal at two times, no such thing came between."""

    # The process, and how often it ran one of FILE_COMMANDS.
    rewrites: tuple[int, ...]
    # Commands that take a collection's or an index's name away.
    removals: tuple[int, ...]
    files_created: int
    files_dropped: int


def pause(member: Endpoint) -> None:
    """Stops periodic checkpoints until `resume` or a restart. Writes go on."""
    command(member, {"setParameter": 1, "syncdelay": 0}, 30)


def take(member: Endpoint) -> None:
    """Takes a checkpoint, so that a backup needs little of the journal."""
    # The second is short, and comes after a periodic one that was about to begin.
    for _ in range(2):
        command(member, {"fsync": 1}, FLUSH_SECONDS)


def resume(member: Endpoint, seconds: float) -> None:
    try:
        command(member, {"setParameter": 1, "syncdelay": seconds}, RESUME_SECONDS)
    except ConnectionFailure as error:
        # Only a closed port shows that the process has ended. One that does not answer may come back.
        if not isinstance(error.__cause__, ConnectionRefusedError):
            raise


def flush_journal(member: Endpoint) -> None:
    """Waits until every journal record that has been begun is in its file. It deletes nothing."""
    nothing = {"deletes": [{"q": {"_id": 0}, "limit": 1}], "writeConcern": {"w": 1, "j": True}}
    with connected(member, 120) as client:
        client.local.command({"delete": "changeover_none"} | nothing)


def counters(member: Endpoint) -> Counters:
    status = command(member, {"serverStatus": 1}, 60)
    calls, commands = status["wiredTiger"]["session"], status["metrics"]["commands"]
    removing = ("drop", "dropDatabase", "dropIndexes", "renameCollection")
    return Counters(
        (status["pid"], *(calls[f"table {name} successful calls"] for name in FILE_COMMANDS)),
        tuple(commands[name]["total"] for name in removing),
        calls["table create successful calls"],
        calls["table drop successful calls"],
    )
