"""Reading and setting options on a server that runs, by their names in its configuration."""

from collections.abc import Iterable, Mapping
from typing import Any

from provisioning.domain.allowed_options import PARAMETER, SLOW_THRESHOLD
from provisioning.drivers.connections import Endpoint, command


def read(server: Endpoint, names: Iterable[str]) -> dict[str, Any]:
    return {name: _read(server, name) for name in names}


def _read(server: Endpoint, name: str) -> Any:
    if name == SLOW_THRESHOLD:
        return command(server, {"profile": -1})["slowms"]
    parameter = name.removeprefix(PARAMETER)
    return command(server, {"getParameter": 1, parameter: 1})[parameter]


def write(server: Endpoint, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        if name == SLOW_THRESHOLD:
            # Level -1 leaves the profiler as it is.
            command(server, {"profile": -1, "slowms": value})
        else:
            command(server, {"setParameter": 1, name.removeprefix(PARAMETER): value})
