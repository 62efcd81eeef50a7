"""The rule alone: nothing here connects or looks a name up."""

import pytest

from provisioning.domain.addresses import ANYWHERE, is_allowed

NOT_PUBLIC_FOUR = [
    *("127.0.0.1", "127.9.9.9", "0.0.0.0", "0.1.2.3", "10.0.0.1"),
    *("172.16.0.1", "172.31.255.255", "192.168.1.1", "169.254.169.254", "100.64.0.1"),
    *("192.0.0.192", "192.0.2.1", "198.18.0.1", "224.0.0.1", "240.0.0.1"),
    *("255.255.255.255", "168.63.129.16"),
]
NOT_PUBLIC_SIX = [
    *("::", "::1", "::10.0.0.1", "::ffff:0:10.0.0.1", "fe80::1"),
    *("fe80::1%eth0", "fec0::1", "fc00::1", "fd00:ec2::254", "ff02::1"),
    *("ff0e::1", "64:ff9b:1::1", "2001::1", "2001:db8::1", "2002:a00:1::"),
    *("2002:7f00:1::1", "3fff::1"),
]


@pytest.mark.parametrize("address", [*NOT_PUBLIC_FOUR, *NOT_PUBLIC_SIX])
def test_what_is_not_public_is_for_operators_only(address):
    assert not is_allowed(address, [])
    assert is_allowed(address, ANYWHERE)


@pytest.mark.parametrize("prefix", ["::ffff:", "64:ff9b::"])
def test_an_address_is_judged_the_same_when_written_as_ipv6(prefix):
    assert [address for address in NOT_PUBLIC_FOUR if is_allowed(prefix + address, [])] == []
    assert is_allowed(f"{prefix}172.32.0.1", [])


@pytest.mark.parametrize("address", ["172.32.0.1", "100.128.0.1", "11.0.0.1", "2600::1", "2002:b00:1::"])
def test_a_public_address_is_allowed(address):
    assert is_allowed(address, [])


def test_an_allowed_network_opens_that_network_only():
    tried = ["10.1.2.3", "::ffff:10.1.2.3", "fd00::5", "10.2.0.1", "fc00::5", "127.0.0.1"]
    assert [address for address in tried if is_allowed(address, ["10.1.0.0/16", "fd00::/8"])] == tried[:3]
