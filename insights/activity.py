"""The operations that a database's users are running, and killing one.

MongoDB lets every user list and kill its own operations. So this logs in as each of the database's users
in turn, and the server itself keeps all other operations out of sight and out of reach. An allow-list
may refuse that login from here: the members' own then stands in, and the server picks by user.
"""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import pymongo
from bson import json_util
from pymongo.errors import OperationFailure, PyMongoError

from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.pool import ACTIVITY, take_slot
from controlplane.refusals import Conflict
from controlplane.text import bare, one_line
from insights.as_customer import page_clients, require_reachable
from insights.logs.lines import within
from insights.mongo_errors import LOGIN_REFUSED, NOT_ALLOWED
from provisioning.drivers.connections import (
    APP_NAME,
    TIMEOUT_SECONDS,
    Access,
    Client,
    Document,
    Endpoint,
    connect,
)
from provisioning.drivers.current_op import current_ops
from provisioning.models import Database, Member
from provisioning.runtime.members import access

MOST_SHOWN = 100
MAX_COMMAND_LENGTH = 1000
# What drivers add to every command.
_ROUTINE = ("lsid", "$db", "$clusterTime", "$readPreference", "txnNumber")


@dataclass(frozen=True)
class Running:
    id: str
    member: str
    user: str
    kind: str
    collection: str
    seconds: float
    client: str
    application: str
    plan: str
    command: str
    progress: str
    waits_for_lock: bool
    is_ending: bool
    opid: int
    # The login that listed it.
    endpoint: Endpoint = field(repr=False)

    @property
    def title(self) -> str:
        return f"{self.kind} on {self.collection}" if self.collection else self.kind


@dataclass(frozen=True)
class Activity:
    # The longest first.
    operations: list[Running]
    truncated: bool
    # The addresses of members that did not answer.
    silent: list[str]


def of(database: Database) -> Activity:
    require_reachable(database, "activity")
    take_slot(database.team_id, ACTIVITY)
    members = _data_members(database)
    # Side by side, so that members which hang cost one timeout in all.
    with ThreadPoolExecutor(max(len(members), 1)) as pool:
        look = partial(_running_on, logins=_logins(database), stand_in=_stand_in(database))
        answers = list(pool.map(look, members))
    found = sorted((one for answer in answers for one in answer or ()), key=lambda one: -one.seconds)
    silent = [member.address for member, answer in zip(members, answers, strict=True) if answer is None]
    return Activity(found[:MOST_SHOWN], len(found) > MOST_SHOWN, silent)


def kill(user: User, database: Database, operation_id: str) -> Running:
    """Kill a running operation. The server ends it at its next chance."""
    require_reachable(database, "activity")
    take_slot(database.team_id, ACTIVITY)
    operation = _find(database, bare(operation_id).lower())
    try:
        with _logged_in(operation.endpoint) as client:
            client.admin.command("killOp", op=operation.opid)
    except OperationFailure as error:
        # That is also its answer if the operation has ended in the meantime.
        raise (_ended() if error.code == NOT_ALLOWED else _silent(operation.member)) from error
    except PyMongoError as error:
        raise _silent(operation.member) from error
    # Without the command, which holds the customer's data.
    data = {name: getattr(operation, name) for name in ("member", "user", "kind", "collection", "seconds")}
    message = f"Killed {operation.user}'s {operation.title} in {database} after {operation.seconds:.0f} s."
    record_event(database, "running_operation.killed", message, user, **data)
    return operation


def _find(database: Database, operation_id: str) -> Running:
    for member in _data_members(database):
        if operation_id.startswith(f"{member.number}-"):
            if (running := _running_on(member, _logins(database), _stand_in(database))) is None:
                raise _silent(member.address)
            if found := next((one for one in running if one.id == operation_id), None):
                return found
    raise _ended()


def _ended() -> Conflict:
    return Conflict("not_running", "No such operation is running in this database. It may have ended.")


def _silent(address: str) -> Conflict:
    return Conflict("member_silent", f"{address} does not answer. Try again in a few seconds.")


def _data_members(database: Database) -> list[Member]:
    return [member for member in database.deployment.members.exclude(address="") if not member.conf.arbiter]


def _logins(database: Database) -> list[dict[str, str]]:
    credentials, users = access(database.deployment), database.users.all()
    return [dict(credentials.user("", *user.account, user.password).login) for user in users]


def _stand_in(database: Database) -> Access | None:
    # After a migration, or a restore of the control plane, only MongoDB may know a user's password.
    can_log_in = not database.allow_list and all(user.password for user in database.users.all())
    return None if can_log_in else access(database.deployment)


def _running_on(
    member: Member, logins: Sequence[dict[str, str]], stand_in: Access | None
) -> list[Running] | None:
    """Return the users' operations on one member, or None if it does not answer."""
    found = []
    for login in logins:
        endpoint = (
            stand_in.member(member.address) if stand_in else Endpoint(member.address, tuple(login.items()))
        )
        try:
            own = _operations_of(
                {"user": login["username"], "db": login["authSource"]}, endpoint, bool(stand_in)
            )
            found += [_described(op, member, endpoint, login["username"]) for op in own]
        except PyMongoError as error:
            # A user that a delayed member does not have yet runs nothing there.
            if getattr(error, "code", None) != LOGIN_REFUSED:
                return None
    return found


def _operations_of(user: Document, endpoint: Endpoint, sees_all: bool) -> list[Document]:
    match = {
        "effectiveUsers": {"$elemMatch": user},
        # The server's threads that work for a user have no connection. A copy logs in as a user too.
        "connectionId": {"$exists": True},
        "opid": {"$exists": True},
        "appName": {"$ne": APP_NAME},
        "command.maxAwaitTimeMS": {"$exists": False},
    }
    longest: list[Document] = [{"$sort": {"microsecs_running": -1}}, {"$limit": MOST_SHOWN + 1}]
    with _logged_in(endpoint) as client:
        return current_ops(
            client, match, (), *longest, allUsers=sees_all, idleSessions=False, truncateOps=True
        )


@contextmanager
def _logged_in(endpoint: Endpoint) -> Iterator[Client]:
    """Lend a client for the endpoint. One that fails is discarded, so the next request logs in afresh."""
    cached = page_clients.reuse(endpoint) or connect(page_clients, endpoint)
    try:
        with pymongo.timeout(TIMEOUT_SECONDS):
            yield cached.client
    except BaseException:
        page_clients.release(cached, discard=True)
        raise
    page_clients.release(cached)


def _described(op: Document, member: Member, endpoint: Endpoint, username: str) -> Running:
    # A restarted server counts operations and connections from the start, but the client's port is another.
    identity = hashlib.sha256(f"{op['opid']} {op['connectionId']} {op.get('client')}".encode()).hexdigest()
    body = within(op, "cursor", "originatingCommand") or op.get("command", {})
    collection = op.get("ns", "").partition(".")[2]
    return Running(
        id=f"{member.number}-{identity[:16]}",
        member=member.address,
        user=username,
        kind=_kind(op),
        collection="" if collection.startswith("$") else one_line(collection),
        seconds=op.get("microsecs_running", 0) / 1e6,
        client=op.get("client", ""),
        application=one_line(op.get("appName", "")),
        plan=op.get("planSummary", ""),
        command=_as_text(body),
        progress=op.get("msg", ""),
        waits_for_lock=op.get("waitingForLock", False),
        is_ending=op.get("killPending", False),
        opid=op["opid"],
        endpoint=endpoint,
    )


def _kind(op: Document) -> str:
    names = {"query": "find", "getmore": "getMore", "remove": "delete"}
    kind, first = str(op.get("op", "command")), next(iter(op.get("command", {})), "$")
    return one_line(first) if kind == "command" and not first.startswith("$") else names.get(kind, kind)


def _as_text(body: Document) -> str:
    kept = {name: value for name, value in body.items() if name not in _ROUTINE}
    text = body.get("$truncated") or json_util.dumps(kept, ensure_ascii=False)
    return text if len(text) <= MAX_COMMAND_LENGTH else f"{text[:MAX_COMMAND_LENGTH]}…"
