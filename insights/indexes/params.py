"""What an index build is asked to do."""

from typing import Any

from provisioning.engine.workflows import Params
from provisioning.models import Database, Operation


class BuildParams(Params):
    collection: str
    name: str
    # Pairs of a field and its direction or type.
    keys: tuple[tuple[str, Any], ...]
    # The whole definition, as shell text.
    spec: str
    # The MongoDB database, if it is not `namespace`.
    db: str = ""


def database_of(operation: Operation) -> Database:
    return operation.database.choosing(BuildParams.of(operation).db)
