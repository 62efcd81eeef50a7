"""Creates the installation's CA and certificates, and gives any certificate's name and fingerprint."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from controlplane.text import one_line

AUTHORITY_LIFE = timedelta(days=20 * 365)
LIFE = timedelta(days=90)
RENEW_BEFORE = timedelta(days=30)
# For a client whose clock is behind.
BACKDATED = timedelta(days=1)


@dataclass(frozen=True)
class Credentials:
    """A certificate chain with its private key and root certificate, all in PEM."""

    # The certificate, then the intermediate ones.
    chain: str
    key: str = field(repr=False)
    root: str

    @property
    def leaf(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.chain.encode())

    @property
    def expires_at(self) -> datetime:
        """The earliest expiry in the chain and its root."""
        whole = x509.load_pem_x509_certificates((self.chain + self.root).encode())
        return min(each.not_valid_after_utc for each in whole)


def new_authority(now: datetime) -> Credentials:
    key, name = ec.generate_private_key(ec.SECP256R1()), _name(f"Changeover CA {secrets.token_hex(4)}")
    builder = _builder(name, key, now, now + AUTHORITY_LIFE, is_authority=True).issuer_name(name)
    root = pem_of(builder.sign(key, hashes.SHA256()))
    return Credentials(root, key_pem(key), root)


def issue(
    authority: Credentials, name: str, now: datetime, life: timedelta = LIFE, aliases: Sequence[str] = ()
) -> Credentials:
    key = ec.generate_private_key(ec.SECP256R1())
    signer = serialization.load_pem_private_key(authority.key.encode(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    builder = (
        _builder(_name(name[:64]), key, now, now + life, is_authority=False)
        .issuer_name(authority.leaf.subject)
        .add_extension(x509.SubjectAlternativeName(map(general_name, [name, *aliases])), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
    )
    return Credentials(pem_of(builder.sign(signer, hashes.SHA256())), key_pem(key), authority.root)


def _builder(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, now: datetime, until: datetime, is_authority: bool
) -> x509.CertificateBuilder:
    unused = ("content_commitment", "key_encipherment", "data_encipherment", "key_agreement")
    usage = dict.fromkeys((*unused, "encipher_only", "decipher_only"), False)
    usage |= {"digital_signature": True, "key_cert_sign": is_authority, "crl_sign": is_authority}
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - BACKDATED)
        .not_valid_after(until)
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(x509.KeyUsage(**usage), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def carries(chain: str, name: str) -> bool:
    names = x509.load_pem_x509_certificate(chain.encode()).extensions.get_extension_for_class(
        x509.SubjectAlternativeName
    )
    return general_name(name) in names.value


def general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(name))
    except ValueError:
        return x509.DNSName(name.lower())


def pem_of(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def key_pem(key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey) -> str:
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*form).decode()


def title_of(name: x509.Name) -> str:
    common = name.get_attributes_for_oid(NameOID.COMMON_NAME)
    return one_line(str(common[0].value) if common else name.rfc4514_string())[:100] or "no name"


def fingerprint(pem: str) -> str:
    return x509.load_pem_x509_certificate(pem.encode()).fingerprint(hashes.SHA256()).hex(":").upper()
