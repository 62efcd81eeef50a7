"""The access record: who has what access now, kept in the home so that it outlasts a restore of SQL.

An entry is a role, a password's hash, a flag or a factor's state. It is None for what was taken away,
and absent for what this home has never seen. `services/restored.py` reads it.
"""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Any
from uuid import UUID

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.db import transaction
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from controlplane.accounts.models import ApiToken, Invitation, Membership, SuspendedMembership, Team, User
from controlplane.refusals import Refusal
from controlplane.schema_state import is_migrated

Entries = dict[str, Any]
USER_FIELDS = ("password", "is_operator", "is_active")

_is_paused = ContextVar("is_paused", default=False)


def user_key(field: str, email: str, created_at: datetime) -> str:
    # After a restore, both an id and an address can be given again to someone else.
    return f"{field} {email} {created_at.isoformat()}"


def role_key(team_id: UUID, email: str, created_at: datetime) -> str:
    return user_key(f"role {team_id}", email, created_at)


def password_key(password_hash: str) -> str:
    """Returns the key that marks a password as once known here. Its entry outlasts a password change."""
    return f"knew {hashlib.sha256(password_hash.encode()).hexdigest()}"


def secret_key(digest: str) -> str:
    return f"secret {digest}"


def factor_key(factor: Authenticator) -> str:
    kind = f"factor {factor.type} {factor.created_at.isoformat()}"
    return user_key(kind, factor.user.email, factor.user.created_at)


def identity_key(identity: SocialAccount) -> str:
    return user_key(
        f"identity {identity.provider} {identity.uid}", identity.user.email, identity.user.created_at
    )


def two_factor_key(subject: User | Team) -> str:
    """Returns the key of whether a user has two-factor login, or a team requires it."""
    if isinstance(subject, Team):
        return f"two_factor {subject.pk}"
    return user_key("two_factor", subject.email, subject.created_at)


def read() -> Entries:
    with _transaction() as record:
        return {key: json.loads(value) for key, value in record.execute("SELECT key, value FROM access")}


def catch_up() -> None:
    """Adds the access that only SQL knows of. It never undoes a removal, as SQL may be old."""
    with _transaction() as record:
        entries = _users() | _roles() | _secrets(ApiToken) | _secrets(Invitation)
        # A restore calls this on the SQL that it replaces, which may be an earlier release's.
        if is_migrated():
            entries |= _factors() | _identities() | _requirements()
        _write(record, "IGNORE", entries)
        _write(record, "REPLACE", {key: value for key, value in entries.items() if not value})


@contextmanager
def paused() -> Iterator[None]:
    """Stops recording changes, so that access withheld out of doubt is not recorded as removed."""
    before = _is_paused.set(True)
    try:
        yield
    finally:
        _is_paused.reset(before)


@receiver(post_save, sender=User)
def _user_changed(instance: User, update_fields: frozenset[str] | None, **_: Any) -> None:
    if update_fields is None or update_fields & set(USER_FIELDS):
        _write_on_commit(lambda: _users(pk=instance.pk))


@receiver([post_save, post_delete], sender=Membership)
@receiver(post_delete, sender=SuspendedMembership)
def _role_changed(instance: Membership | SuspendedMembership, **_: Any) -> None:
    team_id, user = instance.team_id, instance.user
    _write_on_commit(
        lambda: {role_key(team_id, user.email, user.created_at): None} | _roles(team=team_id, user=user)
    )


@receiver([post_save, post_delete], sender=ApiToken)
@receiver([post_save, post_delete], sender=Invitation)
def _secret_changed(instance: ApiToken | Invitation, **_: Any) -> None:
    digest = instance.digest
    _write_on_commit(lambda: {secret_key(digest): None} | _secrets(type(instance), digest=digest))


@receiver([post_save, post_delete], sender=Authenticator)
def _factor_changed(instance: Authenticator, update_fields: frozenset[str] | None = None, **_: Any) -> None:
    if update_fields is None:
        gone = {factor_key(instance): None, two_factor_key(instance.user): None}
        _write_on_commit(lambda: gone | _factors(user=instance.user))


@receiver([post_save, post_delete], sender=SocialAccount)
def _identity_changed(instance: SocialAccount, update_fields: frozenset[str] | None = None, **_: Any) -> None:
    if update_fields is None:
        _write_on_commit(lambda: {identity_key(instance): None} | _identities(user=instance.user))


@receiver(post_save, sender=Team)
def _team_changed(instance: Team, update_fields: frozenset[str] | None, **_: Any) -> None:
    if "requires_two_factor" in (update_fields or ()):
        _write_on_commit(lambda: {two_factor_key(instance): None} | _requirements(pk=instance.pk))


def _write_on_commit(present: Callable[[], Entries]) -> None:
    def write() -> None:
        # SQL is read under the record's lock, so that of two changes the later one stays.
        with _transaction() as record:
            _write(record, "REPLACE", present())

    if not _is_paused.get():
        transaction.on_commit(write)


def _users(**filters: Any) -> Entries:
    rows = User.objects.filter(**filters).values("email", "created_at", *USER_FIELDS)
    return {
        user_key(field, row["email"], row["created_at"]): row[field] for row in rows for field in USER_FIELDS
    } | {password_key(row["password"]): True for row in rows}


def _roles(**filters: Any) -> Entries:
    rows = Membership.objects.filter(**filters).values_list("team", "user__email", "user__created_at", "role")
    return {role_key(team_id, email, created_at): role for team_id, email, created_at, role in rows}


def _secrets(model: type[ApiToken | Invitation], **filters: Any) -> Entries:
    digests = model.objects.filter(**filters).values_list("digest", flat=True)
    return dict.fromkeys(map(secret_key, digests), True)


def _factors(**filters: Any) -> Entries:
    entries: Entries = {}
    for factor in Authenticator.objects.filter(**filters).select_related("user"):
        entries[factor_key(factor)] = {"used_mask": factor.data.get("used_mask", 0)}
        if factor.type != Authenticator.Type.RECOVERY_CODES:
            entries[two_factor_key(factor.user)] = True
    return entries


def _identities(**filters: Any) -> Entries:
    return dict.fromkeys(
        map(identity_key, SocialAccount.objects.filter(**filters).select_related("user")), True
    )


def _requirements(**filters: Any) -> Entries:
    return dict.fromkeys(map(two_factor_key, Team.objects.filter(requires_two_factor=True, **filters)), True)


def _write(record: sqlite3.Connection, if_present: str, entries: Entries) -> None:
    rows = ((key, json.dumps(value)) for key, value in entries.items())
    record.executemany(f"INSERT OR {if_present} INTO access VALUES (?, ?)", rows)


@contextmanager
def _transaction() -> Iterator[sqlite3.Connection]:
    path = settings.HOME.access_record
    try:
        path.touch(0o600)
        with closing(sqlite3.connect(path, timeout=20)) as record, record:
            record.execute("BEGIN IMMEDIATE")
            record.execute("CREATE TABLE IF NOT EXISTS access (key TEXT PRIMARY KEY, value TEXT)")
            yield record
    except (sqlite3.Error, OSError) as error:
        advice = "If it is damaged, delete it: `changeover up` creates it again."
        raise Refusal("access_record_unusable", f"Cannot use {path}: {error}. {advice}") from error
