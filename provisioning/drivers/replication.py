"""Commands that shape and steer a replica set. Each is safe to repeat."""

from collections.abc import Sequence
from contextlib import suppress

from pymongo.errors import ConnectionFailure, OperationFailure, PyMongoError

from provisioning.drivers.connections import Document, Endpoint, command
from provisioning.rules.layout import Seat
from provisioning.rules.versions import Series

ALREADY_INITIALIZED = 23
STEP_DOWN_SECONDS = 30
# Writes are held while the primary waits for its successor, so it gives up soon and is asked again.
CATCH_UP_SECONDS = 3


def initiate(endpoint: Endpoint, name: str, members: Sequence[tuple[str, Seat]]) -> None:
    seats = [{"_id": n, "host": address, **seat.to_mongo()} for n, (address, seat) in enumerate(members)]
    try:
        command(endpoint, {"replSetInitiate": {"_id": name, "members": seats}}, 30)
    except OperationFailure as error:
        if error.code != ALREADY_INITIALIZED:
            raise


def step_up(endpoint: Endpoint) -> None:
    """Calls an election now, not after the 10 s timeout. Whether it won is for the next observation."""
    with suppress(PyMongoError):
        command(endpoint, {"replSetStepUp": 1}, 5)


def step_down(endpoint: Endpoint) -> str | None:
    """Never forced. Returns the server's reason if it refused."""
    body = {"replSetStepDown": STEP_DOWN_SECONDS, "secondaryCatchUpPeriodSecs": CATCH_UP_SECONDS}
    try:
        command(endpoint, body, CATCH_UP_SECONDS + 10)
    except ConnectionFailure:
        # It had stepped down already, or the connection dropped: the next observation tells.
        return None
    except OperationFailure as error:
        return str((error.details or {}).get("errmsg", error))
    return None


def freeze(endpoint: Endpoint, seconds: int) -> None:
    """Keeps a secondary from standing for election; 0 thaws it. A primary or a candidate refuses."""
    command(endpoint, {"replSetFreeze": seconds})


def sync_from(endpoint: Endpoint, source: str) -> None:
    command(endpoint, {"replSetSyncFrom": source})


def configuration(endpoint: Endpoint) -> Document:
    return command(endpoint, {"replSetGetConfig": 1})["config"]


def heartbeat_interval(primary: Endpoint) -> int:
    return int(configuration(primary)["settings"]["heartbeatIntervalMillis"])


def set_heartbeat_interval(primary: Endpoint, milliseconds: int) -> None:
    config = configuration(primary)
    if config["settings"]["heartbeatIntervalMillis"] != milliseconds:
        config["settings"]["heartbeatIntervalMillis"] = milliseconds
        config["version"] += 1
        command(primary, {"replSetReconfig": config}, 5)


def set_fcv(primary: Endpoint, fcv: str, running: Series) -> None:
    # 7.0 and later demand `confirm`; 6.0 rejects it.
    confirm = {"confirm": True} if running.major >= 7 else {}
    command(primary, {"setFeatureCompatibilityVersion": fcv, **confirm}, 60)
