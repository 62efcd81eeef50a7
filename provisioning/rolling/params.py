"""The parameters of each kind of roll."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import field

from provisioning.engine.workflows import Params
from provisioning.runtime.params import VersionChange


class Method(StrEnum):
    ROLLING = "rolling"
    COPY = "copy"


class ChangeVersionParams(VersionChange):
    accept_irreversible: bool
    take_backup: bool | None = None
    # The requester has accepted that it breaks a driver or a feature.
    accept_incompatible: bool = False
    # The operation cancels itself if it has changed nothing by then.
    begin_by: datetime | None = None
    # It cuts the application's open work short after the grace, without asking.
    is_emergency: bool = False
    # Changeover's own way back from a version on which members crash, and why.
    repairing: bool = False
    reason: str = ""
    method: Method = Method.ROLLING
    # A copy follows the database until someone asks for the switch.
    await_cut_over: bool = False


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
