"""Installs, issues, activates and discards a host's certificate, and describes it for pages and the API."""

from dataclasses import dataclass, replace
from datetime import datetime

from cryptography import x509
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from controlplane.accounts.events import new_event, record_event, record_events
from controlplane.accounts.models import User
from controlplane.refusals import Conflict, Refusal
from provisioning.domain.certificates import Credentials, carries, fingerprint, title_of
from provisioning.domain.text import counted
from provisioning.domain.tls import CA_FILE, TlsMode, connects_with_tls
from provisioning.drivers import trust
from provisioning.models import Certificate, Database, Deployment, Host, Member
from provisioning.runtime import certificates
from provisioning.tls.rules.uploads import checked


@dataclass(frozen=True)
class CertificateInfo:
    name: str
    source: str
    issuer: str
    is_public: bool
    expires_at: datetime
    fingerprint: str
    fault: str


@dataclass(frozen=True)
class HostCertificates:
    active: CertificateInfo | None
    staged: CertificateInfo | None
    # The last activated certificate, if MongoDB would not load it.
    refused: CertificateInfo | None
    # How many members with TLS do not present the active certificate yet.
    members_behind: int


@dataclass(frozen=True)
class DeploymentTls:
    mode: str
    needs_ca_file: bool
    certificates: list[CertificateInfo]


def described(row: Certificate) -> CertificateInfo:
    issuer = title_of(x509.load_pem_x509_certificate(row.chain.encode()).issuer)
    source = "installation" if row.is_own else "operator"
    return CertificateInfo(
        row.name, source, issuer, row.is_public, row.expires_at, fingerprint(row.chain), row.fault
    )


def of_deployment(deployment: Deployment) -> DeploymentTls:
    shown = Certificate.objects.filter(members__deployment=deployment).defer("key").distinct()
    needs_file = connects_with_tls(deployment.tls) and certificates.needs_bundle(deployment)
    return DeploymentTls(deployment.tls, needs_file, list(map(described, shown.order_by("name", "pk"))))


def of_host(host: Host) -> HostCertificates:
    rows = host.certificates.filter(name=host.address).defer("key")
    active, last = rows.usable().first(), rows.exclude(activated_at=None).order_by("activated_at").last()
    staged = rows.staged().first()
    here = _with_tls().filter(host=host, address__startswith=f"{host.address}:")
    behind = here.exclude(certificate=active).count() if active else 0
    return HostCertificates(
        active=described(active) if active else None,
        staged=described(staged) if staged else None,
        refused=described(last) if last and last.fault else None,
        members_behind=behind,
    )


def install(actor: User, host: Host, certificate: str, key: str = "") -> None:
    """Validates an operator's certificate, and activates or stages it. Either text may hold key or chain."""
    given, is_public = checked(f"{certificate}\n{key}", host.address, timezone.now(), trust.public_roots)
    if fault := trust.why_refused(given, host.address):
        raise Refusal("certificate_refused", f"A client would refuse it: {fault}.", field="certificate")
    with transaction.atomic():
        certificates.lock(host.pk)
        present = certificates.in_force(host.pk, host.address)
        for name in certificates.member_names(host.pk):
            if present and carries(present.chain, name) and not carries(given.chain, name):
                cause = f"Applications with an SRV string would refuse it, since it lacks the name {name}."
                raise Refusal("certificate_refused", cause, field="certificate")
        if not (present and (present.chain, present.root) == (given.chain, given.root)):
            _require_distinct_root(host, given)
            row = certificates.unsaved(host.pk, host.address, given, is_own=False, is_public=is_public)
            _activate_or_stage(actor, row)


@transaction.atomic
def issue(actor: User, host: Host) -> None:
    """Issues a certificate from the installation's CA, as a renewal or in place of an operator's."""
    certificates.lock(host.pk)
    _activate_or_stage(actor, certificates.issue(host.pk, host.address))


@transaction.atomic
def activate(actor: User, host: Host) -> None:
    staged = _staged(host)
    if staged.expires_at <= timezone.now():
        raise Conflict("certificate_expired", "The staged certificate has expired. Install a new one.")
    # Don't wait for a member whose certificate has expired: it loads nothing until it gets a new one.
    others = (
        _with_tls().filter(host__written_off_at=None).exclude(certificate__expires_at__lte=timezone.now())
    )
    if behind := others.exclude(trust_digest=certificates.digest_of(certificates.bundle())).count():
        cause = (
            f"{counted(behind, 'member')} would not trust the certificate yet. "
            "Each host updates its members within seconds"
        )
        raise Conflict(
            "members_behind", f"{cause}, unless the host is unreachable or a member hangs. Try again soon."
        )
    certificates.activate(staged, actor)


@transaction.atomic
def discard(actor: User, host: Host) -> None:
    staged = _staged(host)
    record_event(
        staged, "certificate.discarded", f"Discarded the staged certificate for {staged.name}.", actor
    )
    staged.delete()


def _require_distinct_root(host: Host, given: Credentials) -> None:
    """Refuses a root CA that clients would confuse with one in use.

    Of two roots with one name OpenSSL tries only the first, unless key identifiers tell them apart, so
    merely staging the second could end every connection that relies on the first.
    """

    def hides(root: str, shown: Credentials, name: str) -> bool:
        behind = replace(shown, root=root + shown.root)
        return bool(trust.why_refused(behind, name)) and not trust.why_refused(shown, name)

    subject = _subject(given.root)
    same_name = [root for root in certificates.roots() if root != given.root and _subject(root) == subject]
    # Skip the host's staged certificate, which is about to be replaced.
    for row in Certificate.objects.filter(root__in=same_name).exclude(host=host, activated_at=None):
        existing = Credentials(row.chain, row.key, row.root)
        if hides(existing.root, given, host.address) or hides(given.root, existing, row.name):
            cause = f"Another root CA named {title_of(subject)} is in use, and clients would confuse the two."
            raise Refusal("root_ambiguous", f"{cause} Give the new root another name.", field="certificate")


def _subject(pem: str) -> x509.Name:
    return x509.load_pem_x509_certificate(pem.encode()).subject


def _with_tls() -> QuerySet[Member]:
    return Member.objects.filter(should_run=True).exclude(wanted_tls=TlsMode.OFF)


def _staged(host: Host) -> Certificate:
    certificates.lock(host.pk)
    if not (staged := host.certificates.staged().filter(name=host.address).first()):
        raise Conflict("nothing_staged", f"{host} has no staged certificate.")
    return staged


def _activate_or_stage(actor: User, new: Certificate) -> None:
    """Activates a certificate, or stages it if a client or member might not trust it. Needs the lock."""
    earlier = Certificate.objects.staged().filter(host=new.host_id, name=new.name)
    is_new_root = not earlier.filter(root=new.root).exists()
    if not (affected := _might_not_trust(new)).exists():
        # A routine renewal keeps a staged certificate from another CA.
        earlier.filter(root=new.root).delete()
        certificates.activate(new, actor)
        return
    earlier.delete()
    new.save()
    record_event(new, "certificate.staged", f"Staged a certificate from another CA for {new.name}.", actor)
    if is_new_root:
        _announce_new_ca(Database.objects.live().filter(deployment__in=affected.values("deployment")))


def _might_not_trust(new: Certificate) -> QuerySet[Member]:
    with_tls = Member.objects.exclude(wanted_tls=TlsMode.OFF)
    if not (new.is_own or Certificate.objects.usable().filter(root=new.root).exists()):
        return with_tls
    present = certificates.in_force(new.host_id, new.name)
    # After a public certificate, the connection strings of this host's members name no CA file.
    return (
        with_tls.filter(host=new.host_id)
        if present and present.is_public and not new.is_public
        else with_tls.none()
    )


def _announce_new_ca(databases: QuerySet[Database]) -> None:
    advice = f"Give its applications a new copy of {CA_FILE} and of the connection string."
    message = f"may soon present a certificate from another CA. {advice}"
    record_events(
        new_event(database, "tls.authority_added", f"{database} {message}") for database in databases
    )
