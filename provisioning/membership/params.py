"""The parameters of each membership operation."""

from typing import Any

from provisioning.engine.workflows import Params
from provisioning.runtime.params import PlanChange


class ConvertParams(PlanChange):
    members: list[dict[str, Any]]


class AddParams(Params):
    config: dict[str, Any]


class ResizeParams(Params):
    size_mb: int


class MemberParams(Params, kw_only=True):
    number: int
    address: str
    # In a cluster, the member's shard, config servers or routers. Only that part is observed.
    part: str = ""


class RemoveParams(MemberParams):
    pass


class ResyncParams(MemberParams):
    pass


class ChangeParams(MemberParams):
    config: dict[str, Any]


class MoveParams(MemberParams):
    # The host that the member leaves.
    host: str


def part_of(params: Params) -> str:
    return params.part if isinstance(params, MemberParams) else ""
