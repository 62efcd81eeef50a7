"""Keeps this host's members on the current certificate and CA file, without a restart.

This is not an operation, since a certificate can also expire while a roll is paused. MongoDB reloads the
files on `rotateCertificates`, and open connections stay.
"""

import logging
from contextlib import suppress
from datetime import timedelta
from functools import cache, partial

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone
from filelock import Timeout
from pymongo.errors import OperationFailure, PyMongoError

from controlplane.accounts.events import record_event
from provisioning.domain.text import sentence
from provisioning.domain.tls import TlsMode
from provisioning.drivers.connections import command
from provisioning.drivers.mongod import TlsFiles
from provisioning.models import Certificate, Member
from provisioning.runtime import certificates, members, processes

logger = logging.getLogger(__name__)

# InvalidSSLConfiguration, and the assertion "ssl initialization problem".
FILES_REFUSED = (140, 16562)
# How long a replaced certificate is kept as a fallback.
KEPT_FOR = timedelta(hours=1)


def reconcile() -> None:
    """Refreshes the TLS files of this host's members where outdated. Costs one query if none uses TLS."""
    here = Member.objects.filter(host=settings.HOST_ID, should_run=True).exclude(wanted_tls=TlsMode.OFF)
    if not (rows := list(here.exclude(address="").only("address", "certificate", "trust_digest"))):
        return
    current, bundle = cache(partial(certificates.current, settings.HOST_ID)), certificates.bundle()
    for row in rows:
        wanted = current(certificates.name_of(row))
        if (row.certificate_id, row.trust_digest) != (wanted.pk, certificates.digest_of(bundle)):
            # If the lock is taken, the member is being started or stopped.
            with suppress(Timeout), members.mongod_of(row).lock(timeout=0):
                _refresh(row, wanted, bundle)
        if wanted.fault:
            return


def _refresh(row: Member, wanted: Certificate, bundle: str) -> None:
    mongod = members.mongod_of(row)
    if not (member := Member.objects.select_related("deployment").filter(pk=row.pk).first()):
        return
    files = TlsFiles(wanted.key + wanted.chain, bundle, wanted.pk)
    if mongod.process:
        # A process that is about to restart gets the files then. No process loads an expired certificate.
        if not member.spec.is_met_by(mongod.stamp) or wanted.expires_at <= timezone.now():
            return
        mongod.write_tls_files(files)
        if not _reload(member, wanted):
            return
    processes.note_tls_files(member, files)


def _reload(member: Member, wanted: Certificate) -> bool:
    # Its present certificate may have expired. The connection does not leave this machine.
    endpoint = members.endpoint(member.deployment, member.address).unverified()
    try:
        command(endpoint, {"rotateCertificates": 1})
    except PyMongoError as error:
        is_refused = isinstance(error, OperationFailure) and error.code in FILES_REFUSED
        if is_refused and not wanted.is_own and wanted.pk != member.certificate_id:
            _withdraw(wanted, str(error).partition(", full error")[0][:300])
        logger.warning("%s has not loaded its certificate yet: %s", member, type(error).__name__)
        return False
    return True


@transaction.atomic
def _withdraw(certificate: Certificate, fault: str) -> None:
    """Marks a certificate as refused. Running members keep the earlier one; none could start with this."""
    certificate.fault = sentence(fault)
    Certificate.objects.filter(pk=certificate.pk).update(fault=certificate.fault)
    message = f"MongoDB refused the new certificate for {certificate.name}: {certificate.fault}"
    record_event(certificate, "certificate.refused", f"{message} The earlier one stays.")


def prune() -> None:
    """Deletes replaced certificates and their keys. A root that no other one uses is no longer trusted."""
    successors = Certificate.objects.usable().filter(
        host=OuterRef("host"),
        name=OuterRef("name"),
        activated_at__gt=OuterRef("activated_at"),
        activated_at__lt=timezone.now() - KEPT_FOR,
    )
    Certificate.objects.filter(Exists(successors), members=None).delete()
