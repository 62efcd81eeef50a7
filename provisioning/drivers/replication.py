"""Commands that shape and steer a replica set. Each is safe to repeat."""

from collections.abc import Sequence
from contextlib import suppress

from pymongo.errors import ConnectionFailure, OperationFailure, PyMongoError

from provisioning.domain.layout import MemberConfig
from provisioning.domain.versions import Series
from provisioning.drivers import oplog
from provisioning.drivers.connections import Document, Endpoint, command

ALREADY_INITIALIZED = 23
# BadValue, InvalidReplicaSetConfig and NewReplicaSetConfigurationIncompatible. Other errors pass with time.
CONFIGURATION_REFUSED = (2, 93, 103)
# They hold until somebody changes the data or the request. Other errors pass with time.
FCV_REFUSED = (
    "CannotUpgrade",
    "CannotDowngrade",
    "BadValue",
    "IllegalOperation",
    "InvalidOptions",
    "Location5147403",  # The FCV cannot be reached from the present one.
    "Location7428200",  # An earlier downgrade is unfinished.
)
RECONFIGURE_SECONDS = 15
STEP_DOWN_SECONDS = 30
# Writes are held while the primary waits for its successor, so it gives up soon and is asked again.
CATCH_UP_SECONDS = 3
# A successor that is steadily behind gets that much longer, but drivers give up on a write after 30 s.
MAX_CATCH_UP_SECONDS = 25
MAX_REASON_LENGTH = 1000


def initiate(endpoint: Endpoint, name: str, members: Sequence[tuple[str, MemberConfig]]) -> None:
    confs = [{"_id": n, "host": address, **conf.to_mongo()} for n, (address, conf) in enumerate(members)]
    try:
        command(endpoint, {"replSetInitiate": {"_id": name, "members": confs}}, 30)
    except OperationFailure as error:
        if error.code != ALREADY_INITIALIZED:
            raise


def step_up(endpoint: Endpoint) -> None:
    """Call an election now, not after the 10 s timeout. The next observation shows whether the member won."""
    with suppress(PyMongoError):
        command(endpoint, {"replSetStepUp": 1}, 5)


def step_down(endpoint: Endpoint, successor_lag: float = 0) -> str | None:
    """Ask the primary to step down, never by force. Returns the server's reason if it refused."""
    catch_up = min(CATCH_UP_SECONDS + int(successor_lag), MAX_CATCH_UP_SECONDS)
    body = {"replSetStepDown": STEP_DOWN_SECONDS, "secondaryCatchUpPeriodSecs": catch_up}
    try:
        command(endpoint, body, catch_up + 10)
    except ConnectionFailure:
        # It had stepped down already, or the connection dropped: the next observation tells.
        return None
    except OperationFailure as error:
        return _reason(error)
    return None


def _reason(error: OperationFailure) -> str:
    return str((error.details or {}).get("errmsg", error))


def freeze(endpoint: Endpoint, seconds: int) -> None:
    """Keep a secondary from standing for election; 0 thaws it. A primary or a candidate refuses."""
    command(endpoint, {"replSetFreeze": seconds})


def sync_from(endpoint: Endpoint, source: str) -> None:
    command(endpoint, {"replSetSyncFrom": source})


def configuration(endpoint: Endpoint) -> Document:
    return command(endpoint, {"replSetGetConfig": 1})["config"]


def reconfigure_member(
    primary: Endpoint, version: int, address: str, number: int, conf: MemberConfig | None
) -> str | None:
    """Add, change or (with None) remove one member, never by force. Returns the server's refusal.

    It does nothing unless the configuration is still the `version` on which the change was decided.
    """
    config = configuration(primary)
    if config["version"] != version:
        return None
    entries = {entry["host"]: entry for entry in config["members"]}
    if conf is None:
        del entries[address]
    else:
        unused_id = max(number, *(entry["_id"] + 1 for entry in entries.values()))
        entries[address] = entries.get(address, {"_id": unused_id, "host": address}) | conf.to_mongo()
    config.update(members=list(entries.values()), version=version + 1)
    try:
        command(primary, {"replSetReconfig": config}, RECONFIGURE_SECONDS)
    except OperationFailure as error:
        if error.code not in CONFIGURATION_REFUSED:
            raise
        return _reason(error)
    return None


def overtake(primary: Endpoint, old_config: Document) -> None:
    """Gives a set the next version of the configuration of the one that it replaces. Drivers then accept it.

    Before its first majority write it cannot read the keys that their cluster times are signed with.
    """
    oplog.mark(primary, "switchover")
    command(
        primary, {"replSetReconfig": old_config | {"version": old_config["version"] + 1}}, RECONFIGURE_SECONDS
    )


def majority_has_configuration(primary: Endpoint) -> bool:
    """Return whether a majority has the configuration.

    Until then, an election can bring the last one back.
    """
    config = configuration(primary)
    peers = command(primary, {"replSetGetStatus": 1})["members"]
    informed = {peer["name"] for peer in peers if peer.get("configVersion") == config["version"]}
    votes = {entry["host"]: entry["votes"] for entry in config["members"]}
    return 2 * sum(votes.get(address, 0) for address in informed) > sum(votes.values())


def has_default_write_concern(primary: Endpoint) -> bool:
    """Return whether a default write concern was set, and does not just follow from the layout."""
    return command(primary, {"getDefaultRWConcern": 1}).get("defaultWriteConcernSource") == "global"


def default_to_majority_writes(primary: Endpoint) -> None:
    # Not itself a majority write: it may be the first step of mending a set that confirms none.
    body = {"setDefaultRWConcern": 1, "defaultWriteConcern": {"w": "majority"}, "writeConcern": {"w": 1}}
    command(primary, body)


def resize_oplog(endpoint: Endpoint, size_mb: int) -> None:
    """Resize the oplog of this member alone, which keeps the size in its data folder."""
    command(endpoint, {"replSetResizeOplog": 1, "size": float(size_mb)}, 30)


def heartbeat_interval(primary: Endpoint) -> int:
    return int(configuration(primary)["settings"]["heartbeatIntervalMillis"])


def set_heartbeat_interval(primary: Endpoint, milliseconds: int) -> None:
    config = configuration(primary)
    if config["settings"]["heartbeatIntervalMillis"] != milliseconds:
        config["settings"]["heartbeatIntervalMillis"] = milliseconds
        config["version"] += 1
        command(primary, {"replSetReconfig": config}, 5)


def set_fcv(primary: Endpoint, fcv: str, running: Series) -> str | None:
    """Raise the FCV. Returns the server's reason if it refused for good."""
    # 7.0 and later demand `confirm`; 6.0 rejects it.
    confirm = {"confirm": True} if running.major >= 7 else {}
    try:
        command(primary, {"setFeatureCompatibilityVersion": fcv, **confirm}, 60)
    except OperationFailure as error:
        if (name := (error.details or {}).get("codeName")) not in FCV_REFUSED:
            raise
        return f"{_reason(error)[:MAX_REASON_LENGTH].rstrip('.')} ({name})"
    return None
