"""Collections that are filled under temporary names in a live database, and then renamed or dropped.

A rename never replaces a collection, and only a name with the operation's own prefix is ever dropped.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import bson
from bson.raw_bson import RawBSONDocument
from msgspec import Struct, structs
from pymongo.errors import OperationFailure

from provisioning.drivers import majority
from provisioning.drivers.connections import Client, Document, Endpoint, connected
from provisioning.drivers.current_op import current_ops
from provisioning.drivers.definitions import Definition
from provisioning.drivers.expiry import Ttl
from provisioning.drivers.listings import NO_SUCH_COLLECTION, list_collections
from provisioning.drivers.raw_documents import TOLERANT
from provisioning.drivers.restrictions import BUCKETS

NAME_EXISTS = 48
TIMEOUT_SECONDS = 60


class Gone(Exception):
    """Someone else has dropped or replaced a temporary collection."""


class Staged(Struct):
    """A collection or view that is ready under its temporary name."""

    database: str
    source: str
    temporary: str
    name: str
    kind: str
    # Of the collection, or of a time series' buckets. A rename keeps it.
    uuid: str
    # As BSON in hex: what `create` needs for a view or a time series, which cannot be renamed.
    options: str
    documents: int
    is_sharded: bool
    suspended_ttls: list[Ttl]

    def stored_as(self, name: str) -> str:
        return BUCKETS + name if self.kind == "timeseries" else name


def identity_of(client: Client, database: str, definition: Definition) -> tuple[str, str]:
    """Return the `uuid` and `options` by which `publish` knows and finishes it."""
    stored = BUCKETS + definition.name if definition.kind == "timeseries" else definition.name
    options = "" if definition.kind == "collection" else bson.encode(definition.options).hex()
    return _uuid(_entries(client, database, [stored])[stored]), options


def existing(server: Endpoint, places: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return those of the (database, name) pairs that are in use."""
    with connected(server, 20) as client:
        found = {
            (database, name)
            for database in {database for database, _ in places}
            for name in client[database].list_collection_names()
        }
    return [place for place in places if place in found]


def is_taken(server: Endpoint, staged: Staged) -> bool:
    """Return whether something else has the final name."""
    with connected(server, TIMEOUT_SECONDS) as client:
        found = _entries(client, staged.database, [staged.name, BUCKETS + staged.name])
    if staged.kind == "view" and staged.name in found:
        options, wanted = found[staged.name]["options"], _options(staged)
        return any(options.get(field) != wanted[field] for field in ("viewOn", "pipeline"))
    if staged.kind == "timeseries" and found.get(staged.name, {}).get("type") in ("collection", "view"):
        return True
    return bool(found) and _uuid(found.get(staged.stored_as(staged.name), {})) != staged.uuid


def is_renamed(server: Endpoint, staged: Staged) -> bool:
    """Return whether it, or a time series' buckets, has the final name already."""
    name = staged.stored_as(staged.name)
    with connected(server, TIMEOUT_SECONDS) as client:
        found = _entries(client, staged.database, [name])
    return staged.kind != "view" and _uuid(found.get(name, {})) == staged.uuid


def publish(server: Endpoint, view_maker: Endpoint, staged: Staged) -> bool:
    """Give it its final name, and return False if that is taken. Safe to repeat.

    A time series is a view of its buckets. As in MongoDB's $out, they are renamed and the view is made anew.
    """
    try:
        if not is_taken(server, staged):
            if staged.kind != "view":
                _rename(server, staged, staged.temporary, staged.name)
            if staged.kind != "collection":
                _create(view_maker if staged.kind == "view" else server, staged)
    except OperationFailure as error:
        if error.code != NAME_EXISTS or not is_taken(server, staged):
            raise
    if is_taken(server, staged):
        return False
    if staged.kind != "collection":
        # At once, since listIndexes fails on a time series whose buckets are gone.
        _drop(server, staged.database, staged.temporary)
    return True


def set_aside(server: Endpoint, staged: Staged) -> Staged | None:
    """Give a spare name to a time series whose buckets got a name that is taken, and return it. Repeatable.

    MongoDB lets buckets be renamed beside an ordinary collection of that name, and then sends that one's
    inserts to them. So they must neither stay there nor be dropped.
    """
    if staged.kind != "timeseries":
        return None
    name = f"{staged.name[:30]}_restored_{staged.uuid[:8]}"
    try:
        _rename(server, staged, staged.name, name)
    except Gone:
        return None
    ttls = [replace(ttl, collection=name) for ttl in staged.suspended_ttls]
    aside = structs.replace(staged, name=name, suspended_ttls=ttls)
    _create(server, aside)
    _drop(server, staged.database, staged.temporary)
    return aside


def discard(server: Endpoint, databases: Iterable[str], prefix: str) -> bool:
    """Drop what has this prefix. Return True once nothing is left, or can come back.

    An insert outlives its killed client, and makes a dropped collection anew.
    """
    own = re.escape(prefix)
    at_work = [{f"command.{verb}": {"$regex": f"^{own}"}} for verb in ("insert", "create", "createIndexes")]
    with connected(server, TIMEOUT_SECONDS) as client:
        match = {"active": True, "$or": [*at_work, {"ns": {"$regex": rf"\.{own}"}}]}
        is_done = not current_ops(client, match, ["opid"], localOps=False)
        named = {"name": {"$regex": f"^({re.escape(BUCKETS)})?{own}"}}
        left = {
            (database, entry["name"].removeprefix(BUCKETS))
            for database in databases
            for entry in list_collections(client[database], named)
        }
    for database, name in sorted(left):
        _drop(server, database, name)
    return is_done and not left


def _drop(server: Endpoint, database: str, temporary: str) -> None:
    with connected(server, TIMEOUT_SECONDS) as client:
        majority.command(client[database], {"drop": temporary}, allowable_errors=[NO_SUCH_COLLECTION])


def _rename(server: Endpoint, staged: Staged, old: str, new: str) -> None:
    old, new = staged.stored_as(old), staged.stored_as(new)
    with connected(server, TIMEOUT_SECONDS) as client:
        found = {name: _uuid(entry) for name, entry in _entries(client, staged.database, [old, new]).items()}
        if found.get(old) == staged.uuid:
            names = {"renameCollection": f"{staged.database}.{old}", "to": f"{staged.database}.{new}"}
            majority.command(client.admin, names | {"dropTarget": False})
        elif found.get(new) != staged.uuid:
            raise Gone(staged.temporary)


def _create(server: Endpoint, staged: Staged) -> None:
    with connected(server, TIMEOUT_SECONDS) as client:
        if not _entries(client, staged.database, [staged.name]):
            majority.command(client[staged.database], {"create": staged.name, **_options(staged)})


def _options(staged: Staged) -> RawBSONDocument:
    return RawBSONDocument(bytes.fromhex(staged.options), TOLERANT)


def _entries(client: Client, database: str, names: list[str]) -> dict[str, Document]:
    listed = list_collections(client[database], {"name": {"$in": names}}, TOLERANT)
    return {entry["name"]: entry for entry in listed}


def _uuid(entry: Any) -> str:
    return bytes(entry.get("info", {}).get("uuid", b"")).hex()
