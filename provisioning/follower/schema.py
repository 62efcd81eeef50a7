"""Makes the copy's collections, views and indexes match their definitions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from secrets import token_hex

from pymongo.database import Database
from pymongo.errors import OperationFailure

from provisioning.drivers import definitions, majority
from provisioning.drivers.connections import Document
from provisioning.drivers.definitions import EXPIRY, NO_CAPPED_SIZE, Definition, without
from provisioning.drivers.dumps import NamespaceAddress
from provisioning.follower import errors

VIEW_MAKER = "changeover-follower"
# The options that collMod changes: its word for each, and the value that unsets it.
CHANGEABLE: dict[str, tuple[str, object]] = {
    "validator": ("validator", {}),
    "validationLevel": ("validationLevel", "strict"),
    "validationAction": ("validationAction", "error"),
    "changeStreamPreAndPostImages": ("changeStreamPreAndPostImages", {"enabled": False}),
    EXPIRY: (EXPIRY, "off"),
    "size": ("cappedSize", NO_CAPPED_SIZE),
    "max": ("cappedMax", 0),
}
CHANGEABLE_IN_INDEX = ("hidden", EXPIRY, "prepareUnique")


def uncapped(definition: Definition) -> Definition:
    """Only an insert trims a capped collection, so updates or collMod can leave one over its limits."""
    if not definition.is_capped:
        return definition
    return replace(definition, options=without(definition.options, "max") | {"size": NO_CAPPED_SIZE})


def passive(definition: Definition) -> Definition:
    """Returns a definition under which MongoDB neither deletes nor refuses what the source holds."""
    indexes = {name: without(index, EXPIRY, "prepareUnique") for name, index in definition.indexes.items()}
    return uncapped(replace(definition, options=without(definition.options, EXPIRY), indexes=indexes))


def discard(database: Database[Document], name: str) -> None:
    """Drops a collection or a view. Before 8.0, system.js can only be emptied."""
    if name == definitions.FUNCTIONS:
        database[name].delete_many({})
    else:
        database.drop_collection(name)


def change_options(database: Database[Document], wanted: Definition, found: Definition) -> bool:
    """Gives a collection the wanted options, and returns False if only making it afresh can."""
    if wanted.has_options_of(found):
        return True
    if wanted.kind == "view" or wanted.kind != found.kind or wanted.is_capped != found.is_capped:
        return False
    changes = {
        word: wanted.options.get(name, unset)
        for name, (word, unset) in CHANGEABLE.items()
        if wanted.options.get(name) != found.options.get(name)
    }
    with _unless_refused():
        majority.command(database, {"collMod": wanted.name} | changes)
    return wanted.has_options_of(definitions.read(database, [wanted.name])[wanted.name])


def change_indexes(database: Database[Document], wanted: Definition, found: Definition) -> Definition:
    """Changes or drops the indexes that differ, and returns the definition with those left to build."""
    missing = {name: index for name, index in wanted.indexes.items() if found.indexes.get(name) != index}
    for name, index in found.indexes.items():
        if name == "_id_" or index.get("clustered") or wanted.indexes.get(name) == index:
            continue
        if name in missing and _change_index(database, wanted.name, missing[name], index):
            del missing[name]
        else:
            majority.command(database, {"dropIndexes": wanted.name, "index": name})
    return replace(wanted, indexes=missing)


def _change_index(database: Database[Document], collection: str, wanted: Document, found: Document) -> bool:
    if without(wanted, *CHANGEABLE_IN_INDEX) != without(found, *CHANGEABLE_IN_INDEX):
        return False
    with _unless_refused():
        # MongoDB takes prepareUnique only by itself.
        for field in CHANGEABLE_IN_INDEX:
            if wanted.get(field) != found.get(field):
                index = {"name": wanted["name"], field: wanted.get(field, False)}
                majority.command(database, {"collMod": collection, "index": index})
        return True
    return False


@contextmanager
def _unless_refused() -> Iterator[None]:
    try:
        yield
    except OperationFailure as error:
        if errors.is_passing(error):
            raise


@contextmanager
def as_customer(target: NamespaceAddress, database: Database[Document]) -> Iterator[Database[Document]]:
    """Lends a login that can reach only this database.

    MongoDB checks what a view reads only against its maker, and a stranger's could name the oplog.
    """
    password = token_hex(20)
    forget_view_maker(database)
    user = {"createUser": VIEW_MAKER, "pwd": password, "roles": ["readWrite"]}
    majority.command(database, user | {"mechanisms": ["SCRAM-SHA-256"]})
    login = dict(target.login) | {"username": VIEW_MAKER, "password": password, "authSource": database.name}
    with replace(target, login=tuple(login.items())).client() as client:
        yield client[database.name]
    forget_view_maker(database)


def forget_view_maker(database: Database[Document]) -> None:
    if database.command("usersInfo", VIEW_MAKER)["users"]:
        with _unless_refused():
            majority.command(database, {"dropUser": VIEW_MAKER})
