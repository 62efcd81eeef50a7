"""Validates a host's name, zone, capacity and address, as an operator typed or pasted them."""

import re
from collections.abc import Callable, Mapping
from ipaddress import IPv4Address
from typing import Any

from controlplane.refusals import Refusal
from controlplane.text import bare, one_line
from provisioning.domain.placement import LOOPBACK, is_loopback

MAX_NAME_LENGTH, MAX_ZONE_LENGTH = 255, 64
MAX_CAPACITY_MB = 10**9
_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"


def checked(typed: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _CHECKS[name](value) for name, value in typed.items()}


def _name(typed: str) -> str:
    if not 1 <= len(name := one_line(bare(typed))) <= MAX_NAME_LENGTH:
        raise Refusal("invalid_name", f"A name has 1 to {MAX_NAME_LENGTH} characters.", field="name")
    return name


def _zone(typed: str) -> str:
    """Returns the zone in lower case, since two spellings would count as two zones."""
    if len(zone := one_line(bare(typed)).lower()) > MAX_ZONE_LENGTH:
        raise Refusal("invalid_zone", f"A zone has at most {MAX_ZONE_LENGTH} characters.", field="zone")
    return zone


def _capacity(megabytes: int | None) -> int | None:
    if megabytes is not None and not 0 <= megabytes <= MAX_CAPACITY_MB:
        raise Refusal("invalid_capacity", f"A capacity is 0 to {MAX_CAPACITY_MB:,} MB.", field="capacity_mb")
    return megabytes


def _address(typed: str) -> str:
    text = bare(typed).lower().removesuffix(".")
    if text == "localhost":
        return LOOPBACK
    try:
        address = IPv4Address(text)
        is_usable = not (address.is_unspecified or address.is_multicast or address.is_reserved)
    except ValueError:
        is_name = len(text) < 254 and re.fullmatch(rf"({_LABEL}\.)*(?=[a-z]){_LABEL}", text)
        is_usable = bool(is_name) and not is_loopback(text)
    if not is_usable:
        cause = f"{typed[:60]!r} is not one machine's IPv4 address or DNS name. Give one such as 10.0.0.5"
        raise Refusal("invalid_address", f"{cause}, without a port.", field="address")
    return text


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "name": _name,
    "zone": _zone,
    "capacity_mb": _capacity,
    "address": _address,
}
