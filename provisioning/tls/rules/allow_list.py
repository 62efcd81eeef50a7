"""Parses and compares allow-lists: the client addresses from which a database's users may log in."""

import re
from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_interface, ip_network

from controlplane.refusals import Refusal
from controlplane.text import bare

MAX_ENTRIES = 100
_SEPARATORS = re.compile(r"[\s,;\[\]]+")
_BULLET = re.compile(r"^\s*[-*\u2022]\s")


def checked(typed: Sequence[str]) -> list[str]:
    """Returns the entries as sorted, unique networks. An item may hold several, bullets and # comments."""
    lines = (line.partition("#")[0] for item in typed for line in item.splitlines())
    words = (word for line in lines for word in _SEPARATORS.split(_BULLET.sub("", line)))
    entries = list(dict.fromkeys(filter(None, map(bare, words))))
    if typed and not entries:
        # For example, from a script whose variable was not set.
        raise _invalid("The list holds no address. To allow any address, give an empty list.")
    if len(entries) > MAX_ENTRIES:
        raise _invalid(f"An allow-list has at most {MAX_ENTRIES} entries. Combine some into a network.")
    return [str(each) for each in sorted(set(map(_network, entries)), key=lambda n: (n.version, n))]


def admits(allowed: Sequence[str], address: str) -> bool:
    return not allowed or any(ip_address(address) in ip_network(each) for each in allowed)


def narrows(old: Sequence[str], new: Sequence[str]) -> bool:
    """Whether an address may lose its access."""
    return bool(new) and not (old and set(old) <= set(new))


def _network(entry: str) -> IPv4Network | IPv6Network:
    try:
        found = ip_interface(entry)
    except ValueError:
        found = None
    if not found or "%" in entry:
        raise _invalid(
            f"{entry[:60]!r} is neither an address, such as 203.0.113.7, nor a network, such as "
            "203.0.113.0/24. MongoDB accepts no host names, ports or ranges."
        )
    if found.ip != found.network.network_address:
        raise _invalid(
            f"{entry} could mean the address {found.ip} or all of {found.network}. Give one of these."
        )
    if found.ip.is_unspecified and found.network.num_addresses == 1:
        raise _invalid(f"No client has the address {found.ip}. To allow any address, give an empty list.")
    if found.version == 6 and (mapped := found.ip.ipv4_mapped):
        raise _invalid(f"MongoDB would match no client with {entry}. Write it as IPv4: {mapped}.")
    return found.network


def _invalid(cause: str) -> Refusal:
    return Refusal("invalid_addresses", cause, field="addresses")
