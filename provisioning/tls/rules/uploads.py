"""Validates a certificate that an operator pastes or uploads."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID

from controlplane.refusals import Refusal
from controlplane.text import one_line
from controlplane.times.moments import shown
from provisioning.domain.certificates import Credentials, general_name, key_pem, pem_of, title_of
from provisioning.domain.text import listed

MAX_PEM_LENGTH = 64 * 1024
MAX_CERTIFICATES = 10
LEAST_RSA_BITS = 2048
_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]{1,40})-----(.*?)-----END \1-----", re.DOTALL)


def checked(
    text: str, name: str, now: datetime, public_roots: Callable[[], Sequence[x509.Certificate]]
) -> tuple[Credentials, bool]:
    """Returns the credentials in `text`, and whether their root is public.

    The PEM blocks may be in any order, with anything between them.
    """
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
        path = _chain_to_root(leaf, [*public, *given], now)
    except (ValueError, UnsupportedAlgorithm, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        raise _refusal(
            "invalid_certificate", "A certificate is malformed, or of a kind that is not known."
        ) from None
    for each in path:
        _require_dates(each, now)
    chain = "".join(map(pem_of, path[:-1] or path))
    return Credentials(chain, key_pem(key), pem_of(path[-1])), path[-1] in public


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
            "invalid_key", "The key is damaged, or is not a TLS key. Copy it again.", "key"
        ) from None
    if isinstance(key, rsa.RSAPrivateKey) and key.key_size >= LEAST_RSA_BITS:
        return key
    if isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP256R1 | ec.SECP384R1):
        return key
    cause = f"Not every driver accepts this key. Use RSA of at least {LEAST_RSA_BITS} bits, P-256 or P-384."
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
    wanted = general_name(name)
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


def _chain_to_root(
    leaf: x509.Certificate, known: Sequence[x509.Certificate], now: datetime
) -> list[x509.Certificate]:
    """Returns the chain from `leaf` to a root. `known` may hold an issuer twice: cross-signed, or renewed."""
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
