"""Asks every member about itself, all at once."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from bson import Timestamp
from pymongo.errors import OperationFailure, PyMongoError

from provisioning.domain.layout import MemberConfig
from provisioning.domain.observation import (
    IndexBuild,
    MemberRole,
    MemberView,
    Observation,
    OplogWindow,
    lag_behind,
)
from provisioning.domain.spec import Stamp
from provisioning.drivers.connections import Client, Document, Endpoint, connected
from provisioning.drivers.current_op import current_ops
from provisioning.drivers.mongod import stamp_of

# NotYetInitialized, and InvalidReplicaSetConfig, which a member gives until it has found itself in it.
NO_CONFIGURATION = (94, 93)
THOROUGH_SECONDS = 10
BRIEF_STATUS = {"serverStatus": 1} | dict.fromkeys(
    ("metrics", "wiredTiger", "tcmalloc", "locks", "network", "opLatencies", "transactions", "repl"), 0
)


@dataclass(frozen=True)
class Subject:
    endpoint: Endpoint
    conf: MemberConfig
    assigned: Stamp
    stopped_by_us: bool = False


@dataclass
class _Answer:
    view: MemberView
    applied_at: float | None = None
    peers: dict[str, MemberRole] = field(default_factory=dict)
    # From the primary alone.
    confs: dict[str, MemberConfig] = field(default_factory=dict)
    set_facts: dict[str, Any] = field(default_factory=dict)


def observe(subjects: Sequence[Subject], replicated: bool, thorough: bool = False) -> Observation:
    """Ask all members about themselves at once. `thorough` adds index builds and the oplog window."""
    with ThreadPoolExecutor(len(subjects)) as pool:
        answers = list(pool.map(lambda subject: _ask(subject, replicated, thorough), subjects))
    leaders = [answer for answer in answers if answer.view.leads]
    if len(leaders) != 1:
        return Observation(tuple(_with_peer_view(answer.view, answers) for answer in answers))
    leader = leaders[0]
    return Observation(
        tuple(_beside(leader, answer) for answer in answers),
        strangers=tuple(sorted(leader.confs.keys() - {answer.view.address for answer in answers})),
        **leader.set_facts,
    )


def _with_peer_view(view: MemberView, answers: Sequence[_Answer]) -> MemberView:
    """Add the role in which peers see a silent member, so that a slow primary is not taken for lost."""
    heard = [answer.peers[view.address] for answer in answers if view.address in answer.peers]
    role = next((role for role in heard if role != MemberRole.DOWN), None)
    return view if view.answers else replace(view, role_seen_by_set=role)


def _beside(leader: _Answer, answer: _Answer) -> MemberView:
    view = answer.view
    conf = leader.confs.get(view.address, view.conf)
    lag = 0.0
    if leader.applied_at and answer.applied_at and view.role == MemberRole.SECONDARY:
        lag = lag_behind(leader.applied_at, answer.applied_at, conf.delay)
    is_in_config = view.leads or view.address in leader.confs
    return replace(
        view, conf=conf, lag=lag, role_seen_by_set=leader.peers.get(view.address), is_in_config=is_in_config
    )


def _ask(subject: Subject, replicated: bool, thorough: bool) -> _Answer:
    silent = MemberView(
        subject.endpoint.address,
        MemberRole.DOWN,
        subject.conf,
        assigned=subject.assigned,
        stopped_by_us=subject.stopped_by_us,
    )
    if not silent.address:
        return _Answer(silent)  # Its host has yet to give it a port.
    try:
        with connected(subject.endpoint) as client:
            answer = _Answer(_identity(client, silent))
            if replicated:
                _add_replication(client, answer)
            if answer.view.role in (MemberRole.PRIMARY, MemberRole.SECONDARY, MemberRole.STANDALONE):
                _add_fcv(client, answer)
        if thorough and answer.view.leads:
            with connected(subject.endpoint, THOROUGH_SECONDS) as client:
                builds = _index_builds(client)
                answer.set_facts["index_builds"] = tuple(sorted({build.namespace for build in builds}))
                # The client's command is a little older than the build's own thread, which has the progress.
                answer.set_facts["oldest_build"] = max(
                    builds, key=lambda build: build.seconds + bool(build.total), default=None
                )
                answer.set_facts["oplog"] = _oplog_window(client) if replicated else None
        return answer
    except PyMongoError:
        return _Answer(silent)


def _identity(client: Client, view: MemberView) -> MemberView:
    status, hello = client.admin.command(BRIEF_STATUS), client.admin.command("hello")
    return replace(
        view,
        role=MemberRole.ROUTER if hello.get("msg") == "isdbgrid" else MemberRole.STANDALONE,
        # replSetGetStatus reports PRIMARY before the member takes writes.
        writable=hello["isWritablePrimary"],
        version=status["version"],
        pid=int(status["pid"]),
        uptime=status["uptimeMillis"] / 1000,
        stamp=stamp_of(client.admin.command("getCmdLineOpts")["parsed"].get("config", "")),
    )


def _add_replication(client: Client, answer: _Answer) -> None:
    try:
        status = client.admin.command("replSetGetStatus")
    except OperationFailure as error:
        if error.code not in NO_CONFIGURATION:
            raise
        answer.view = replace(answer.view, role=MemberRole.STARTING)
        return
    role = MemberRole.of_state(status["myState"])
    answer.view = replace(
        answer.view,
        role=role,
        sync_source=status.get("syncSourceHost", ""),
        is_too_stale=status.get("tooStale", False),
        copied=_share_copied(status.get("initialSyncStatus", {})),
    )
    if applied := status.get("optimes", {}).get("lastAppliedWallTime"):
        answer.applied_at = applied.timestamp()
    answer.peers = {peer["name"]: MemberRole.of_state(peer["state"]) for peer in status.get("members", ())}
    if role == MemberRole.PRIMARY:
        config = client.admin.command("replSetGetConfig")["config"]
        answer.confs = {member["host"]: MemberConfig.from_mongo(member) for member in config["members"]}
        answer.set_facts.update(term=int(status["term"]), config_version=config["version"])
        confirmed_in = status["optimes"]["lastCommittedOpTime"]["t"]
        answer.set_facts["has_confirmed_in_term"] = confirmed_in == status["term"]


def _share_copied(sync: Document) -> float | None:
    total = sync.get("approxTotalDataSize")
    return min(1.0, sync.get("approxTotalBytesCopied", 0) / total) if total else None


def _add_fcv(client: Client, answer: _Answer) -> None:
    # A member that is still syncing for the first time has none.
    with suppress(OperationFailure):
        reply = client.admin.command({"getParameter": 1, "featureCompatibilityVersion": 1})
        fcv = reply["featureCompatibilityVersion"]
        answer.view = replace(answer.view, fcv=fcv["version"], fcv_target=fcv.get("targetVersion"))


def _index_builds(client: Client) -> list[IndexBuild]:
    match = {"command.createIndexes": {"$exists": True}, "ns": {"$not": {"$regex": r"^config\."}}}
    builds = current_ops(client, match, idleConnections=True, localOps=False)
    return [
        IndexBuild(
            f"{op['ns'].partition('.')[0]}.{op['command']['createIndexes']}",
            op.get("microsecs_running", 0) / 1e6,
            *(int(op.get("progress", {}).get(figure, 0)) for figure in ("done", "total")),
        )
        for op in builds
    ]


def _oplog_window(client: Client) -> OplogWindow | None:
    oplog = client.local["oplog.rs"]
    stats = next(oplog.aggregate([{"$collStats": {"storageStats": {}}}]))
    size, limit = stats["storageStats"]["size"], stats["storageStats"]["maxSize"]
    # The server trims it in chunks, so a full oplog can be somewhat below its limit.
    if size < 0.8 * limit or not (first := oplog.find_one({}, {"ts": 1}, sort=[("$natural", 1)])):
        return None
    now = stats["localTime"].timestamp()
    since = int(now) - 1
    pipeline: list[Document] = [
        {"$match": {"ts": {"$gte": Timestamp(since, 0)}}},
        {"$group": {"_id": None, "bytes": {"$sum": {"$bsonSize": "$$ROOT"}}}},
    ]
    recent = sum(total["bytes"] for total in oplog.aggregate(pipeline))
    return OplogWindow(now - first["ts"].time, limit * (now - since) / max(recent, 1))
