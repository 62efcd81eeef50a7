"""Making the installation's own certificates, and judging an operator's."""

import re
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from controlplane.refusals import Refusal
from controlplane.text import one_line
from provisioning.rules.moments import shown
from provisioning.rules.wording import listed

AUTHORITY_LIFE = timedelta(days=20 * 365)
LIFE = timedelta(days=90)
RENEW_BEFORE = timedelta(days=30)
# For a client whose clock is behind.
BACKDATED = timedelta(days=1)
MAX_PEM_LENGTH = 64 * 1024
MAX_CERTIFICATES = 10
LEAST_RSA_BITS = 2048
_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]{1,40})-----(.*?)-----END \1-----", re.DOTALL)


@dataclass(frozen=True)
class Credentials:
    """All in PEM."""

    # The certificate, then the intermediate ones.
    chain: str
    key: str = field(repr=False)
    root: str

    @property
    def leaf(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.chain.encode())

    @property
    def expires_at(self) -> datetime:
        """When the first of them does."""
        whole = x509.load_pem_x509_certificates((self.chain + self.root).encode())
        return min(each.not_valid_after_utc for each in whole)


def new_authority(now: datetime) -> Credentials:
    key, name = ec.generate_private_key(ec.SECP256R1()), _name(f"Changeover authority {secrets.token_hex(4)}")
    builder = _builder(name, key, now, now + AUTHORITY_LIFE, is_authority=True).issuer_name(name)
    root = _pem(builder.sign(key, hashes.SHA256()))
    return Credentials(root, _key_pem(key), root)


def issue(authority: Credentials, name: str, now: datetime, life: timedelta = LIFE) -> Credentials:
    key = ec.generate_private_key(ec.SECP256R1())
    signer = serialization.load_pem_private_key(authority.key.encode(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    builder = (
        _builder(_name(name[:64]), key, now, now + life, is_authority=False)
        .issuer_name(authority.leaf.subject)
        .add_extension(x509.SubjectAlternativeName([_general_name(name)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
    )
    return Credentials(_pem(builder.sign(signer, hashes.SHA256())), _key_pem(key), authority.root)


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


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(name))
    except ValueError:
        return x509.DNSName(name.lower())


def _pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _key_pem(key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey) -> str:
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*form).decode()


def title_of(name: x509.Name) -> str:
    common = name.get_attributes_for_oid(NameOID.COMMON_NAME)
    return one_line(str(common[0].value) if common else name.rfc4514_string())[:100] or "no name"


def fingerprint(pem: str) -> str:
    return x509.load_pem_x509_certificate(pem.encode()).fingerprint(hashes.SHA256()).hex(":").upper()


def checked(
    text: str, name: str, now: datetime, public_roots: Callable[[], Sequence[x509.Certificate]]
) -> tuple[Credentials, bool]:
    """From PEM blocks in any order, with anything between them. Also says whether the root is public."""
    if len(text) > MAX_PEM_LENGTH:
        raise _refusal(
            "pem_too_long",
            f"A certificate, its chain and its key have at most {MAX_PEM_LENGTH:,} characters.",
        )
    # Mail, JSON and one-line fields indent, escape or drop the line breaks.
    blocks = [(label, re.sub(r"\\+[nr]|[\s>]", "", one_line(body))) for label, body in _BLOCK.findall(text)]
    if text.count("-----BEGIN ") > len(blocks):
        raise _refusal(
            "invalid_pem", "A block is cut short: a BEGIN line has no END line. Copy it again, whole."
        )
    given, key = _certificates(blocks), _key(blocks)
    try:
        leaf = _leaf(given, key)
        _require_name(leaf, name)
        public = public_roots()
        path = _path(leaf, [*public, *given], now)
    except (ValueError, UnsupportedAlgorithm, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        raise _refusal(
            "invalid_certificate", "A certificate is malformed, or of a kind that is not known."
        ) from None
    for each in path:
        _require_dates(each, now)
    chain = "".join(map(_pem, path[:-1] or path))
    return Credentials(chain, _key_pem(key), _pem(path[-1])), path[-1] in public


def _refusal(code: str, cause: str, field: str = "certificate") -> Refusal:
    return Refusal(code, cause, field=field)


def _block(label: str, body: str) -> bytes:
    return f"-----BEGIN {label}-----\n{body}\n-----END {label}-----\n".encode(errors="replace")


def _certificates(blocks: Sequence[tuple[str, str]]) -> list[x509.Certificate]:
    bodies = list(dict.fromkeys(body for label, body in blocks if label == "CERTIFICATE"))
    if not bodies:
        is_request = any("REQUEST" in label for label, _ in blocks)
        what = "This is a signing request, not the certificate" if is_request else "There is no certificate"
        raise _refusal("no_certificate", f"{what}. Give PEM, which begins with -----BEGIN CERTIFICATE-----.")
    if len(bodies) > MAX_CERTIFICATES:
        raise _refusal(
            "chain_too_long", f"Give at most {MAX_CERTIFICATES} certificates: the host's and its chain."
        )
    try:
        return [x509.load_pem_x509_certificate(_block("CERTIFICATE", body)) for body in bodies]
    except (ValueError, x509.InvalidVersion):
        raise _refusal("invalid_certificate", "A certificate is damaged. Copy it again, whole.") from None


def _key(blocks: Sequence[tuple[str, str]]) -> ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey:
    keys = {block for block in blocks if block[0].endswith("PRIVATE KEY")}
    if not keys:
        raise _refusal("no_key", "There is no private key. Give PEM, with a BEGIN PRIVATE KEY line.", "key")
    if len(keys) > 1:
        raise _refusal("several_keys", "There are several private keys. Give only the host's.", "key")
    label, body = keys.pop()
    if "ENCRYPTED" in label or "Proc-Type:" in body:
        cause = (
            "The key has a passphrase. Remove it with `openssl pkey -in KEY`; it is stored encrypted here."
        )
        raise _refusal("key_encrypted", cause, "key")
    try:
        key = serialization.load_pem_private_key(_block(label, body), None)
    except (ValueError, UnsupportedAlgorithm):
        raise _refusal(
            "invalid_key", "The key is damaged, or is no key for TLS. Copy it again.", "key"
        ) from None
    if isinstance(key, rsa.RSAPrivateKey) and key.key_size >= LEAST_RSA_BITS:
        return key
    if isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP256R1 | ec.SECP384R1):
        return key
    cause = f"Not every driver takes this key. Use RSA of at least {LEAST_RSA_BITS} bits, P-256 or P-384."
    raise _refusal("unsuitable_key", cause, "key")


def _leaf(
    given: Sequence[x509.Certificate], key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
) -> x509.Certificate:
    if not (own := [each for each in given if each.public_key() == key.public_key()]):
        names = listed([title_of(each.subject) for each in given], "or")
        raise _refusal("key_mismatch", f"The key does not belong to the certificate of {names}.", "key")
    leaf = max(own, key=lambda each: each.not_valid_after_utc)
    with suppress(x509.ExtensionNotFound):
        purposes = leaf.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
        if ExtendedKeyUsageOID.SERVER_AUTH not in purposes:
            raise _refusal(
                "not_for_servers", "The certificate is not for a server: its usages lack serverAuth."
            )
    return leaf


def _require_name(leaf: x509.Certificate, name: str) -> None:
    try:
        names = list(leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
    except x509.ExtensionNotFound:
        names = []
    wanted = _general_name(name)
    fitting = {wanted.value} | (
        {f"*.{name.lower().partition('.')[2]}"} if isinstance(wanted, x509.DNSName) else set()
    )
    domains = [each.value.lower() for each in names if isinstance(each, x509.DNSName)]
    addresses = [each.value for each in names if isinstance(each, x509.IPAddress)]
    if not fitting & {*domains, *addresses}:
        has = listed(
            [*(f"DNS:{one_line(each)[:100]}" for each in domains), *(f"IP:{each}" for each in addresses)][:8]
        )
        kind = "DNS" if isinstance(wanted, x509.DNSName) else "IP"
        cause = f"The certificate does not cover this host. Its alternative names need {kind}:{name}"
        raise _refusal("wrong_name", f"{cause}, and {f'are {has}' if has else 'it has none'}.")


def _path(leaf: x509.Certificate, known: Sequence[x509.Certificate], now: datetime) -> list[x509.Certificate]:
    """Up to a root. An issuer can be there twice: cross-signed, or renewed."""
    path = [leaf]
    while not _is_signed_by(last := path[-1], last):
        issuers = [each for each in known if each not in path and _is_signed_by(last, each)]
        if not issuers:
            cause = f"The chain is not complete. Add the certificate of {title_of(last.issuer)}, which signed"
            raise _refusal("chain_incomplete", f"{cause} that of {title_of(last.subject)}.")
        path.append(
            max(issuers, key=lambda each: (each.not_valid_after_utc > now, each.issuer == each.subject))
        )
    return path


def _is_signed_by(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature):
        # Old roots sign themselves with SHA-1, which is no longer verified, and which nobody relies on.
        return certificate is issuer and certificate.issuer == certificate.subject
    return True


def _require_dates(certificate: x509.Certificate, now: datetime) -> None:
    whose = f"The certificate of {title_of(certificate.subject)}"
    if certificate.not_valid_after_utc <= now:
        raise _refusal("certificate_expired", f"{whose} expired at {shown(certificate.not_valid_after_utc)}.")
    if certificate.not_valid_before_utc > now:
        cause = f"{whose} is not valid before {shown(certificate.not_valid_before_utc)}. Install it then."
        raise _refusal("certificate_not_yet_valid", cause)
