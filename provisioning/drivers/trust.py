"""What this machine's OpenSSL makes of certificates."""

import ctypes
import os
import ssl
import warnings
from contextlib import suppress

from cryptography import x509

from provisioning.domain.certificates import Credentials

# More than any version of TLS takes.
HANDSHAKE_TURNS = 5
MFD_CLOEXEC = 1


def public_roots() -> list[x509.Certificate]:
    roots = []
    with warnings.catch_warnings(action="ignore"):
        for encoded in ssl.create_default_context().get_ca_certs(binary_form=True):
            with suppress(ValueError):  # A few old ones break today's rules.
                roots.append(x509.load_der_x509_certificate(encoded))
    return roots


def why_refused(credentials: Credentials, name: str) -> str | None:
    """Return why OpenSSL refuses the certificate, or None.

    A handshake in memory finds what no single field shows, such as a weak digest or a constraint.
    """
    server, client = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    try:
        # In memory, so that the key reaches no disk. Conda's Python has no `os.memfd_create`.
        with os.fdopen(ctypes.CDLL(None).memfd_create(b"certificate", MFD_CLOEXEC), "w") as file:
            print(credentials.key + credentials.chain, file=file, flush=True)
            server.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        client.load_verify_locations(cadata=credentials.root)
        sides = client.wrap_bio(back, there, server_hostname=name), server.wrap_bio(there, back, True)
        for side in sides * HANDSHAKE_TURNS:
            with suppress(ssl.SSLWantReadError):
                side.do_handshake()
    except ssl.SSLError as error:
        return getattr(error, "verify_message", None) or str(error.reason).lower().replace("_", " ")
    return None
