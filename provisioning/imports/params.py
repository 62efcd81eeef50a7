"""The parameters of a copy-in and of a live migration."""

from uuid import UUID

from provisioning.engine.workflows import Params


class ImportParams(Params):
    by_operator: bool
    accept_inconsistent: bool = False


class MigrateParams(Params):
    by_operator: bool
    # Those that the source had at the request.
    databases: list[str]
    # None were chosen, so those that it gets later come too.
    has_all: bool
    users: bool
    # One of our own databases, in place of a connection string.
    source: UUID | None = None
