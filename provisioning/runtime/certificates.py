"""Chooses each member's certificate, and the CAs that members, applications and the control plane trust."""

import hashlib
from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.files import write_atomically
from controlplane.times.moments import shown
from provisioning.domain import certificates, dns_names, tls
from provisioning.domain.certificates import Credentials
from provisioning.models import Authority, Certificate, Deployment, Host, Member


def authority() -> Credentials:
    if not (row := Authority.objects.first()):
        made = certificates.new_authority(timezone.now())
        row = Authority.objects.get_or_create({"certificate": made.root, "key": made.key}, pk=1)[0]
    return Credentials(row.certificate, row.key, row.certificate)


def own_root() -> str:
    return Authority.objects.values_list("certificate", flat=True).first() or authority().root


def roots() -> list[str]:
    """Returns the CA certificates of every host, so that a member can be added or moved anywhere."""
    own = own_root()
    return [own, *sorted(set(Certificate.objects.exclude(root=own).values_list("root", flat=True)))]


def bundle() -> str:
    return "".join(roots())


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def ca_file() -> str:
    """Returns the CA bundle's path here. The name follows the content, so no cached client is stale."""
    text = bundle()
    if not (path := settings.HOME.private / f"authorities-{digest_of(text)}.pem").exists():
        write_atomically(path, text, durable=True)
    return str(path)


def lock(host_id: str) -> None:
    """Locks one host's certificates until the transaction ends."""
    list(Host.objects.select_for_update(no_key=True).filter(pk=host_id))


def in_force(host_id: str, name: str) -> Certificate | None:
    return Certificate.objects.usable().filter(host=host_id, name=name).first()


def current(host_id: str, name: str) -> Certificate:
    """Returns the certificate for a name, issuing or renewing it if need be. An operator's is not renewed."""

    def lasting() -> Certificate | None:
        found = in_force(host_id, name)
        if found and found.is_own and not _carries_member_names(found):
            return None
        is_due = found and found.is_own and found.expires_at - timezone.now() < certificates.RENEW_BEFORE
        # Close to the CA's own expiry, a new certificate would last no longer.
        return None if is_due and found and found.expires_at < authority().expires_at else found

    if found := lasting():
        return found
    with transaction.atomic():
        lock(host_id)
        return lasting() or activate(issue(host_id, name))


def issue(host_id: str, name: str) -> Certificate:
    issued = certificates.issue(authority(), name, timezone.now(), aliases=member_names(host_id))
    return unsaved(host_id, name, issued, is_own=True)


def member_names(host_id: str) -> list[str]:
    return [dns_names.on_host(settings.DNS_ZONE, host_id)] if settings.DNS_ZONE else []


def _carries_member_names(certificate: Certificate) -> bool:
    return all(certificates.carries(certificate.chain, name) for name in member_names(certificate.host_id))


def lacking_member_names(deployment: Deployment | None = None) -> list[Certificate]:
    """Lists the certificates that members have loaded, and that lack their DNS names."""
    members = Member.objects.filter(deployment=deployment) if deployment else Member.objects.all()
    loaded = Certificate.objects.filter(pk__in=members.values("certificate")).defer("key")
    return [certificate for certificate in loaded if not _carries_member_names(certificate)]


def unsaved(host_id: str, name: str, given: Credentials, **fields: bool) -> Certificate:
    pem = {"chain": given.chain, "key": given.key, "root": given.root}
    return Certificate(host_id=host_id, name=name, expires_at=given.expires_at, **pem, **fields)


def activate(certificate: Certificate, actor: User | None = None) -> Certificate:
    """Makes a certificate the current one, which the host's members then load. Call it under `lock`."""
    certificate.activated_at = timezone.now()
    if (earlier := in_force(certificate.host_id, certificate.name)) and earlier.activated_at:
        # Another machine's clock may have written that.
        certificate.activated_at = max(timezone.now(), earlier.activated_at + timedelta(milliseconds=1))
    certificate.save()
    what, whose = ("issued", "its own") if certificate.is_own else ("installed", "an operator's")
    until = shown(certificate.expires_at)
    record_event(
        certificate,
        f"certificate.{what}",
        f"{certificate.name} has a new certificate, {whose}, valid until {until}.",
        actor,
    )
    return certificate


def name_of(member: Member) -> str:
    return member.address.rpartition(":")[0]


def publicly_trusted(host_ids: Iterable[str | None] | None = None) -> set[tuple[str, str]]:
    """Returns the (host, name) pairs that need no CA bundle, now and once staged certificates are active."""
    rows = Certificate.objects.all() if host_ids is None else Certificate.objects.filter(host__in=host_ids)
    # The oldest first, so that the one in force is kept.
    active = rows.usable().reverse().values_list("host", "name", "is_public")
    found = {(host, name): is_public for host, name, is_public in active}
    leaving = set(rows.staged().filter(is_public=False).values_list("host", "name"))
    return {place for place, is_public in found.items() if is_public} - leaving


def needs_bundle(deployment: Deployment) -> bool:
    """Whether applications need the CA bundle to connect to this deployment with TLS."""
    places = {(member.host_id, name_of(member)) for member in deployment.members.all()}
    return not places <= publicly_trusted({host for host, _ in places})


def uri_options(deployment: Deployment, names_file: bool) -> dict[str, str]:
    if not tls.connects_with_tls(deployment.tls):
        return {}
    return {"tls": "true"} | ({"tlsCAFile": tls.CA_FILE} if names_file and needs_bundle(deployment) else {})
