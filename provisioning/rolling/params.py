"""The parameters of each kind of roll."""

from datetime import datetime
from typing import Any

from msgspec import field

from provisioning.engine.workflows import Params
from provisioning.runtime.params import VersionChange


class ChangeVersionParams(VersionChange):
    accept_irreversible: bool
    take_backup: bool | None = None
    # The operation cancels itself if it has changed nothing by then.
    begin_by: datetime | None = None


class FinalizeParams(Params):
    take_backup: bool | None = None
    series: str | None = None


class RestartParams(Params):
    # These replace the operators' options and the customer's choices. See domain/choices.py.
    options: dict[str, Any] | None = None
    choices: dict[str, Any] | None = None
    # What the customer asked for, by option.
    changes: dict[str, Any] | None = None


class StepDownParams(Params):
    pass


class TlsParams(Params):
    tls: str
    from_tls: str = field(name="from")
    accept_disconnects: bool
