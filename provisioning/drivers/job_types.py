"""The types that an operation and its job exchange.

A job outlives an upgrade, so a field that is added to a result or to the progress needs a default.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from msgspec import Struct

from provisioning.drivers.access_args import AccessArgs

if TYPE_CHECKING:
    pass

if TYPE_CHECKING:
    from provisioning.drivers.dumps import NamespaceAddress

Args = TypeVar("Args", bound=Struct)
Result = TypeVar("Result", bound=Struct)


@dataclass(frozen=True)
class JobType(Generic[Args, Result]):
    # Stored with the arguments, so it stays when the module moves.
    name: str
    module: str
    args: type[Args]
    result: type[Result]


class Ending(Struct, Generic[Result], omit_defaults=True):
    """A job's result, or its error."""

    result: Result | None = None
    error: str = ""
    # Set if another try would end the same.
    code: str | None = None
    # The code that the error gets if every try ends with it.
    suspicion: str = ""
    # Where in the oplog a replay failed.
    position: int | None = None


class Progress(Struct, Generic[Result], omit_defaults=True):
    # The name and title of each timeline entry so far.
    stages: list[tuple[str, str]] = []
    doing: str = ""
    # Figures for the operation's `progress`.
    figures: dict[str, Any] = {}
    ending: Ending[Result] | None = None
    # How much of the last stage is done, from 0 to 1, if the job knows.
    share: float | None = None


class DatabaseAccess(AccessArgs):
    """The addresses and logins with which a job reaches one database."""

    hosts: list[str]
    shard_members: list[str]
    replica_set: str
    namespace: str
    customer: dict[str, Any]

    @property
    def as_system(self) -> "NamespaceAddress":
        # Imported here, since it costs a job that dumps nothing 40 ms and 10 MB.
        from provisioning.drivers.dumps import NamespaceAddress

        shard_members = tuple(map(self.access.member, self.shard_members))
        login = (self.access.router if shard_members else self.access.member)("").login
        return NamespaceAddress(tuple(self.hosts), self.namespace, login, self.replica_set, shard_members)

    @property
    def as_customer(self) -> "NamespaceAddress":
        return replace(self.as_system, login=tuple(self.customer.items()))
