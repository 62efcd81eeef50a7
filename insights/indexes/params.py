"""What an index build is asked to do."""

from typing import Any

from provisioning.engine.workflows import Params


class BuildParams(Params):
    collection: str
    name: str
    # Pairs of a field and its direction or type.
    keys: tuple[tuple[str, Any], ...]
    # The whole definition, as shell text.
    spec: str
