"""Rewriting the replication state of restored files, on a scratch server that runs as a standalone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from bson import Int64, ObjectId, Timestamp, encode
from bson.raw_bson import RawBSONDocument
from pymongo.errors import BulkWriteError

from provisioning.domain import cluster
from provisioning.domain.layout import MemberConfig
from provisioning.drivers import oplog
from provisioning.drivers.connections import Client, Document, Endpoint, connected
from provisioning.drivers.scratch import PATIENCE_SECONDS

BATCH_BYTES = 4 * 2**20
# The server drops the oldest entries of a full oplog, replayed or not.
ROOMY_OPLOG_MB = 2**29
# MongoDB resizes to no less.
SMALLEST_OPLOG_MB = 990


class EntryRefused(OSError):
    def __init__(self, cause: str, position: int) -> None:
        super().__init__(f"MongoDB refused an entry: {cause}")
        self.position = position


def end_of_oplog(endpoint: Endpoint) -> int:
    with connected(endpoint, 120) as client:
        return oplog.position_of(_top(client)["ts"])


def _top(client: Client) -> RawBSONDocument:
    return next(oplog.of(client).find().sort("$natural", -1).limit(1))


def append_to_oplog(endpoint: Endpoint, entries: Iterable[RawBSONDocument]) -> RawBSONDocument | None:
    """Append the entries that the oplog lacks, for the next recovery to apply, and return the last."""
    with connected(endpoint, PATIENCE_SECONDS) as client:
        client.admin.command("replSetResizeOplog", 1, size=float(ROOMY_OPLOG_MB))
        top = _top(client)
        applied = {"begin": {"ts": top["ts"], "t": top["t"]}}
        client.local["replset.minvalid"].update_one({}, {"$set": applied})
        last, batch, size = None, [], 0
        for last in (entry for entry in entries if entry["ts"] > top["ts"]):
            batch.append(last)
            if (size := size + len(last.raw)) >= BATCH_BYTES:
                _insert(client, batch)
                batch, size = [], 0
        if batch:
            _insert(client, batch)
    return last


def _insert(client: Client, batch: list[RawBSONDocument]) -> None:
    try:
        oplog.of(client).insert_many(batch)
    except BulkWriteError as error:
        fault = error.details["writeErrors"][0]
        raise EntryRefused(fault["errmsg"][:200], oplog.position_of(batch[fault["index"]]["ts"])) from None


def forget_users(endpoint: Endpoint) -> None:
    """Remove the source's users and signing keys."""
    with connected(endpoint, 600) as client:
        for name in ("system.users", "system.roles", "system.keys"):
            client.admin[name].delete_many({})


def forget_source(endpoint: Endpoint) -> None:
    """Remove the source's users, sessions, signing keys, settings and replica set."""
    forget_users(endpoint)
    with connected(endpoint, 600) as client:
        client.drop_database("config")
        client.drop_database("local")


def forget_set(endpoint: Endpoint) -> None:
    """Remove the replica set, and the sessions: the only data that its members may differ in when idle."""
    with connected(endpoint, 600) as client:
        client.config["system.sessions"].delete_many({})
        client.drop_database("local")


@dataclass(frozen=True)
class LastState:
    """How far the replica set that wrote some files had got. Zeros for a standalone's."""

    term: int
    config_version: int
    seconds: int


def last_state(endpoint: Endpoint) -> LastState:
    with connected(endpoint, 120) as client:
        config = client.local["system.replset"].find_one() or {}
        top = next(oplog.of(client).find().sort("$natural", -1).limit(1), None)
    term, seconds = (top.get("t", 0), top["ts"].time) if top else (0, 0)
    return LastState(term, config.get("version", 0), seconds)


def forget_history(endpoint: Endpoint) -> None:
    """Remove the replica set, and the sessions and pre-images that refer to its oplog. Settings stay."""
    with connected(endpoint, 600) as client:
        kept = list(client.config.get_collection("settings", oplog.RAW).find())
        client.drop_database("config")
        client.drop_database("local")
        if kept:
            client.config.settings.insert_many(kept)


def first_configuration(name: str, members: Sequence[tuple[str, MemberConfig]], part: str = "") -> Document:
    confs = [{"_id": n, "host": address, **conf.to_mongo()} for n, (address, conf) in enumerate(members)]
    settings = {"replicaSetId": ObjectId()}
    role = {"configsvr": True} if part == cluster.CONFIG else {}
    return {"_id": name, "version": 1, "protocolVersion": 1, "members": confs, "settings": settings} | role


def replace_set(endpoint: Endpoint, config: Document, oplog_mb: int = ROOMY_OPLOG_MB) -> None:
    """Give the files to another replica set, with their oplog, which holds the prepared transactions."""
    with connected(endpoint, 600) as client:
        client.local["system.replset"].delete_many({})
        client.local["system.replset"].insert_one(dict(config))
        client.admin.command("replSetResizeOplog", 1, size=float(max(oplog_mb, SMALLEST_OPLOG_MB)))


def form_set(endpoint: Endpoint, config: Document, oplog_mb: int, founded_at: int, term: int = 0) -> None:
    """Write a replica set's configuration, so that members started on such files need no sync."""
    times = {"ts": Timestamp(founded_at, 1), "wall": datetime.fromtimestamp(founded_at, UTC)}
    first = {"op": "n", "ns": "", "o": {"msg": "restored"}, "v": Int64(2)} | times
    with connected(endpoint, 600) as client:
        client.local.create_collection("oplog.rs", capped=True, size=oplog_mb * 2**20)
        oplog.of(client).insert_one(RawBSONDocument(encode(first)))
        client.local["system.replset"].insert_one(dict(config))
        if term:
            client.local["replset.election"].insert_one(_vote(term))


def _vote(term: int) -> Document:
    return {"term": Int64(term), "candidateIndex": Int64(-1)}


def adopt(member: Endpoint, config: Document, term: int) -> None:
    """Give a member, even a running one, the set and the term that it has from its next start on."""
    with connected(member, 10) as client:
        client.local["replset.election"].update_one({}, {"$set": _vote(term)}, upsert=True)
        # The set's name is the `_id`, which no update changes.
        configs = client.local["system.replset"]
        configs.delete_many({"_id": {"$ne": config["_id"]}})
        configs.replace_one({"_id": config["_id"]}, config, upsert=True)


def adopted_term(member: Endpoint, name: str) -> int:
    """Return the term that `adopt` gave a member for the set of that name, or 0."""
    with connected(member) as client:
        if not client.local["system.replset"].find_one({"_id": name}):
            return 0
        return (client.local["replset.election"].find_one() or {}).get("term", 0)
