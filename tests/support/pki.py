"""An operator's own authority, with an intermediate one, and certificates that are wrong in chosen ways."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Made:
    certificate: x509.Certificate
    private: object

    @property
    def pem(self):
        return self.certificate.public_bytes(PEM).decode()

    @property
    def key(self):
        return self.key_as(serialization.PrivateFormat.PKCS8)

    def key_as(self, form, passphrase=None):
        lock = (
            serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
        )
        return self.private.private_bytes(PEM, form, lock).decode()

    @property
    def fingerprint(self):
        return self.certificate.fingerprint(hashes.SHA256()).hex(":").upper()


def make(name, signer=None, names=(), days=(-1, 200), key=None, is_authority=False, usage="SERVER_AUTH"):
    key, now = key or ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)] if name else [])
    builder = x509.CertificateBuilder(
        signer.certificate.subject if signer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        *((now + timedelta(days=offset)).replace(tzinfo=None) for offset in days),
    ).add_extension(x509.BasicConstraints(is_authority, None), critical=True)
    if names:
        general = [x509.IPAddress(ip_address(n)) if n[0].isdigit() else x509.DNSName(n) for n in names]
        builder = builder.add_extension(x509.SubjectAlternativeName(general), critical=not name)
        builder = builder.add_extension(x509.ExtendedKeyUsage([getattr(ExtendedKeyUsageOID, usage)]), False)
    return Made(builder.sign(signer.private if signer else key, hashes.SHA256()), key)


class Pki:
    def __init__(self, name="Example"):
        self.root = make(f"{name} Root", is_authority=True, days=(-10, 3000))
        self.middle = make(f"{name} Issuing", self.root, is_authority=True, days=(-10, 1000))

    def leaf(self, *names, subject="db", **traits):
        return make(subject, self.middle, names or ["127.0.0.1"], **traits)

    def body(self, leaf):
        return {"certificate": leaf.pem + self.middle.pem + self.root.pem, "key": leaf.key}
