"""Seeded writes and DDL on one database, and a model of what it holds after any number of them."""

import random
import threading
from dataclasses import dataclass, field

from pymongo.errors import ConnectionFailure, OperationFailure

NAMES, INDEXES = ("a", "b", "c", "d"), ("k1", "k2", "k3")
KEYS, PAD_BYTES = 300, 30_000


def document(key, value):
    pad = random.Random(value).randbytes(value * 7919 % PAD_BYTES)
    return {"_id": key, "value": value, "k1": value % 17, "k2": [value, -value], "k3": pad[:40], "pad": pad}


@dataclass
class Collection:
    values: dict = field(default_factory=dict)
    indexes: set = field(default_factory=set)


def apply(state, change):
    match change:
        case ("create", name):
            state[name] = Collection()
        case ("drop", name):
            del state[name]
        case ("rename", name, to):
            state[to] = state.pop(name)
        case ("out", name, to):
            state[to] = Collection(dict(state[name].values), state.get(to, Collection()).indexes)
        case ("index", name, index):
            state[name].indexes ^= {index}
        case ("delete", name, key):
            state[name].values.pop(key, None)
        case ("put", *writes):
            for name, key, value in writes:
                state[name].values[key] = value


def held_by(database):
    """What a server holds, in the model's terms. Every document has to be whole."""
    state = {}
    for name in {*database.list_collection_names()} & {*NAMES}:
        found = list(database[name].find())
        assert found == [document(each["_id"], each["value"]) for each in found]
        indexes = {*database[name].index_information()} - {"_id_"}
        state[name] = Collection({each["_id"]: each["value"] for each in found}, indexes)
    return state


class RandomWriter:
    """Makes one atomic change after another, so the database is always as after some number of them."""

    def __init__(self, database, seed, ddl_share, has_transactions):
        self.database, self.random = database, random.Random(seed)
        self.ddl_share, self.has_transactions = ddl_share, has_transactions
        # `begun` is one longer than `acknowledged` counts while a change is on its way.
        self.begun, self.acknowledged, self.state, self.error = [], 0, {}, None

    def __enter__(self):
        self._stop, self.error = threading.Event(), None
        self._thread = threading.Thread(target=self._run)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def count_of(self, found, least, most):
        """The number of changes, within these bounds, after which the model equals `found`; or None."""
        state = {}
        for count in range(most + 1):
            if count >= least and state == found:
                return count
            if count < most:
                apply(state, self.begun[count])
        return None

    def settle(self, least):
        """After a crash of the server, goes on from whatever it has kept."""
        self.state = held_by(self.database)
        self.acknowledged = self.count_of(self.state, least, len(self.begun))
        assert self.acknowledged is not None, "The member itself is damaged."
        del self.begun[self.acknowledged :]
        self.error = None

    def _run(self):
        try:
            while not self._stop.is_set():
                self.begun.append(change := self._choose())
                self._send(change)
                apply(self.state, change)
                self.acknowledged += 1
        except (ConnectionFailure, OperationFailure) as error:
            self.error = error

    def _choose(self):
        pick, names = self.random.choice, sorted(self.state)
        absent = [name for name in NAMES if name not in self.state]
        if len(names) < 2 or (absent and self.random.random() < self.ddl_share):
            return ("create", pick(absent))
        name, other = self.random.sample(names, 2)
        if self.random.random() < self.ddl_share:
            to = pick([other, *absent])
            index = ("index", name, pick(INDEXES))
            return pick([("drop", name), ("rename", name, to), ("out", name, to), index, index, index])
        if self.random.random() < 0.1:
            return ("delete", name, self.random.randrange(KEYS))
        is_transaction = self.has_transactions and self.random.random() < 0.2
        places = (name, other) if is_transaction else (name,)
        return ("put", *((each, self.random.randrange(KEYS), self.random.getrandbits(40)) for each in places))

    def _send(self, change):
        data = self.database
        match change:
            case ("create", name):
                data.create_collection(name)
            case ("drop", name):
                data.drop_collection(name)
            case ("rename", name, to):
                data[name].rename(to, dropTarget=True)
            case ("out", name, to):
                data[name].aggregate([{"$out": to}])
            case ("index", name, index) if index in self.state[name].indexes:
                data[name].drop_index(index)
            case ("index", name, index):
                data[name].create_index(index, name=index)
            case ("delete", name, key):
                data[name].delete_one({"_id": key})
            case ("put", write):
                self._put([write], None)
            case ("put", *writes):
                with data.client.start_session() as session:
                    session.with_transaction(lambda session: self._put(writes, session))

    def _put(self, writes, session):
        for name, key, value in writes:
            self.database[name].replace_one({"_id": key}, document(key, value), upsert=True, session=session)
