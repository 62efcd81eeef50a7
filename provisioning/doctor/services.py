"""Checks of what Changeover connects to and listens on."""

import secrets
import socket

import redis
from django.conf import settings
from django.core import mail

from controlplane import heartbeats, preconditions
from controlplane.instance_lock import control_plane
from provisioning.backups import locations
from provisioning.doctor.findings import Caution, Fault, Findings, NotChecked
from provisioning.drivers import store

NOT_HERE = NotChecked("This is checked on the control plane.")
NOT_UP = NotChecked("Changeover is not up.")


def web_port(bind: str, port: int) -> Findings:
    if settings.IS_AGENT:
        yield NOT_HERE
        return
    preconditions.require_public_url()
    if not control_plane(settings.HOME):
        preconditions.require_free_port(bind, port)
        return
    try:
        socket.create_connection((bind, port), 5).close()
    except OSError:
        yield Fault(
            f"Changeover is up, but nothing answers on {bind}, port {port}.",
            "Give `doctor` the --port and --bind of `up`. If they are right, read the log of `up`.",
        )


def broker() -> Findings:
    if not settings.PRIVATE_REDIS:
        preconditions.require_redis(heartbeats.silent_workers)
    elif not control_plane(settings.HOME):
        yield NOT_UP
    else:
        try:
            heartbeats.silent_workers()
        except redis.RedisError:
            log = settings.HOME.private / "redis.log"
            yield Fault("The private Redis does not answer.", f"Read {log}, and restart Changeover.")


def workers() -> Findings:
    if settings.IS_AGENT or not control_plane(settings.HOME):
        yield NOT_HERE if settings.IS_AGENT else NOT_UP
        return
    try:
        silent = heartbeats.silent_workers()
    except (redis.RedisError, TypeError, ValueError):
        yield NotChecked("It needs Redis.")
        return
    for worker in silent:
        yield Fault(f"The {worker} worker is not running tasks.", "Read the log, and restart Changeover.")


def mail_server() -> Findings:
    if settings.IS_AGENT:
        yield NOT_HERE
    elif not settings.EMAIL_URL:
        yield Caution("No alert, notice or invitation is sent by email.", "Set EMAIL_URL.")
    else:
        try:
            with mail.get_connection():
                pass  # It has connected and logged in.
        except OSError as error:
            yield Fault(
                f"Cannot use the mail server: {error}",
                "Check EMAIL_URL, and the network connection to that server.",
            )


def backup_store() -> Findings:
    name = f"doctor-{secrets.token_hex(8)}"
    try:
        store.get(name, store.put(name, b"probe").sha256)
        store.remove(name)
    except Exception as error:  # Each kind of store has errors of its own.
        fix = "Check CHANGEOVER_BACKUP_BUCKET, its endpoint and the AWS_ credentials."
        cause = f"Cannot write, read and remove a file in the backup store: {error}"
        yield Fault(cause, fix if locations.bucket() else f"Check {settings.HOME.backups}.")
    if not locations.bucket():
        yield Caution("Backups are on the same machine as the data.", "Set CHANGEOVER_BACKUP_BUCKET.")


def heartbeat() -> Findings:
    """Checks that a heartbeat URL is set, without calling it: that would report that all is well."""
    if settings.IS_AGENT:
        yield NOT_HERE
    elif not settings.HEARTBEAT_URL:
        yield Caution("Nobody is paged if the control plane dies.", "Set CHANGEOVER_HEARTBEAT_URL.")
