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


MODES_IN_ORDER = list(TlsMode)
CHOOSABLE = (TlsMode.OFF, TlsMode.OPTIONAL, TlsMode.REQUIRED)
_IN_MONGODB: dict[str, str] = dict(
    zip(MODES_IN_ORDER[1:], ("allowTLS", "preferTLS", "requireTLS"), strict=True)
)


def connects_with_tls(mode: str) -> bool:
    """Whether to connect with TLS. The answer also works on a member that is one mode further, either way."""
    return mode in (TlsMode.OPTIONAL, TlsMode.REQUIRED)


def modes_between(current: str, target: str, is_lone: bool) -> list[TlsMode]:
    """Returns the modes to go through, one rolling restart each. A lone member skips ACCEPTED going up."""
    start, end = MODES_IN_ORDER.index(TlsMode(current)), MODES_IN_ORDER.index(TlsMode(target))
    if end < start:
        return MODES_IN_ORDER[end:start][::-1]
    return [
        mode for mode in MODES_IN_ORDER[start + 1 : end + 1] if not (is_lone and mode == TlsMode.ACCEPTED)
    ]


def stricter(one: str, other: str) -> str:
    return max(one, other, key=lambda mode: MODES_IN_ORDER.index(TlsMode(mode)))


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
