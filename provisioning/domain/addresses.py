"""Decides which customer-supplied addresses Changeover may connect to."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

ANYWHERE = ("0.0.0.0/0", "::/0")
NAT64 = ip_network("64:ff9b::/96")
GLOBAL_UNICAST = ip_network("2000::/3")
# Not every Python knows that these lead to no public server. The last is Azure's agent on each host.
NOT_PUBLIC = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20", "168.63.129.16/32")))


def is_allowed(address: str, allowed_networks: Sequence[str]) -> bool:
    """Whether the address is public, or in one of the operator's allowed networks."""
    destination = _destination(ip_address(address))
    return _is_public(destination) or any(destination in ip_network(each) for each in allowed_networks)


def _destination(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Returns the IPv4 address inside a NAT64, IPv4-mapped or 6to4 address, or else the address itself."""
    if isinstance(address, IPv4Address):
        return address
    if address in NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    is_unicast = not address.is_multicast if address.version == 4 else address in GLOBAL_UNICAST
    return is_unicast and address.is_global and not any(address in network for network in NOT_PUBLIC)
