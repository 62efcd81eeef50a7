"""TLS modes, and the steps from one mode to another."""

from enum import StrEnum

# The name that connection strings give the file of CA certificates.
CA_FILE = "changeover-ca.pem"


class TlsMode(StrEnum):
    """The modes, least strict first. Members can only talk while their modes are at most one apart."""

    OFF = "off"
    # Only a transitional mode: members accept TLS, and use none among themselves.
    ACCEPTED = "accepted"
    OPTIONAL = "optional"
    REQUIRED = "required"


LADDER = list(TlsMode)
CHOOSABLE = (TlsMode.OFF, TlsMode.OPTIONAL, TlsMode.REQUIRED)
_IN_MONGODB: dict[str, str] = dict(zip(LADDER[1:], ("allowTLS", "preferTLS", "requireTLS"), strict=True))


def is_spoken(mode: str) -> bool:
    """Whether to connect with TLS. The answer also works on a member that is one mode further, either way."""
    return mode in (TlsMode.OPTIONAL, TlsMode.REQUIRED)


def way(current: str, target: str, is_lone: bool) -> list[TlsMode]:
    """Returns the modes to go through, one rolling restart each. A lone member skips ACCEPTED going up."""
    start, end = LADDER.index(TlsMode(current)), LADDER.index(TlsMode(target))
    if end < start:
        return LADDER[end:start][::-1]
    return [mode for mode in LADDER[start + 1 : end + 1] if not (is_lone and mode == TlsMode.ACCEPTED)]


def stricter(one: str, other: str) -> str:
    return max(one, other, key=lambda mode: LADDER.index(TlsMode(mode)))


def server_options(mode: str, certificate_file: str, ca_file: str) -> dict[str, object]:
    return {
        "net.tls.mode": _IN_MONGODB[mode],
        "net.tls.certificateKeyFile": certificate_file,
        "net.tls.CAFile": ca_file,
        "net.tls.disabledProtocols": "TLS1_0,TLS1_1",
        # Applications log in with passwords, and members with the key file.
        "net.tls.allowConnectionsWithoutCertificates": True,
        "setParameter.suppressNoTLSPeerCertificateWarning": True,
        # A member that showed its certificate to another would need `clientAuth`, which many lack.
        "setParameter.tlsWithholdClientCertificate": True,
    }
