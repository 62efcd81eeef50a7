"""A rolling change with no control plane, to measure against.

MANUAL follows "Upgrade a Replica Set" in MongoDB's manual with every default, and looks once a second.
FLOOR is the same with the 15 s quiesce period set to 0, and looks every 20 ms: what mongod itself needs.
ELECTION is a planned stepdown alone, with no restart.
None has access control, checks or a canary.
"""

import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import pymongo
from pymongo.errors import ConnectionFailure, PyMongoError

from provisioning.domain.discovery import URI_OPTION
from tests.support.plain_set import PlainMember
from tests.support.programs import shared_mongod
from tests.support.waiting import until

PRIMARY, SECONDARY = 1, 2


@dataclass(frozen=True)
class Procedure:
    look_every: float
    # None if it restarts nobody.
    shutdown: dict | None


MANUAL = Procedure(1, {"shutdown": 1})
FLOOR = Procedure(0.02, {"shutdown": 1, "timeoutSecs": 0})
ELECTION = Procedure(0.25, None)


@contextmanager
def set_by_hand(version, procedure):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, ExitStack() as cleanup:
        options = ["--replSet", "by-hand", "--oplogSize", 1024]
        members = [PlainMember(shared_mongod(version), Path(folder, name), options) for name in "abc"]
        for member in members:
            cleanup.callback(member.kill)
            member.start()
        servers = SetByHand(members, procedure)
        servers.initiate()
        yield servers


class SetByHand:
    def __init__(self, members, procedure):
        self.members, self.procedure = members, procedure
        hosts = ",".join(member.address for member in members)
        self.uri = f"mongodb://{hosts}/app?replicaSet=by-hand&{urlencode(URI_OPTION)}"

    def initiate(self):
        until(lambda: all(member.listens() for member in self.members))
        seats = [{"_id": number, "host": member.address} for number, member in enumerate(self.members)]
        _ask(self.members[0], {"replSetInitiate": {"_id": "by-hand", "members": seats}})
        until(lambda: all(map(_state, self.members)))
        with suppress(PyMongoError):
            _ask(self.members[0], "replSetStepUp")
        until(lambda: sorted(map(_state, self.members)) == [PRIMARY, SECONDARY, SECONDARY])

    def change(self, version):
        old_primary = self._primary()
        for member in self.members:
            if member is not old_primary:
                self._restart(member, version)
        _ask(old_primary, {"replSetStepDown": 60})
        self._until(lambda: self._primary() not in (None, old_primary))
        self._restart(old_primary, version)

    def _restart(self, member, version):
        if not self.procedure.shutdown:
            return
        with suppress(ConnectionFailure):
            _ask(member, self.procedure.shutdown)
        member.process.wait(120)
        member.command[0] = shared_mongod(version)
        member.start()
        self._until(lambda: _state(member) == SECONDARY)
        self._until(lambda: _states_seen_by(self._primary()).get(member.address) == SECONDARY)

    def _primary(self):
        return next((member for member in self.members if _state(member) == PRIMARY), None)

    def _until(self, condition):
        until(condition, timeout=180, interval=self.procedure.look_every)


def _ask(member, command):
    with pymongo.MongoClient(member.address, directConnection=True, socketTimeoutMS=60_000) as client:
        return client.admin.command(command)


def _state(member):
    with suppress(PyMongoError):
        if member.listens():
            hello = _ask(member, "hello")
            return PRIMARY if hello["isWritablePrimary"] else SECONDARY if hello["secondary"] else 0
    return 0


def _states_seen_by(member):
    return (
        {peer["name"]: peer["state"] for peer in _ask(member, "replSetGetStatus")["members"]}
        if member
        else {}
    )
