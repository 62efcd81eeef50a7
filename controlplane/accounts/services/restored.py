"""Limits the accounts from a restored archive to the access that the home's record confirms."""

from allauth.mfa.models import Authenticator
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.hashers import make_password
from django.contrib.sessions.models import Session
from django.db import transaction

from controlplane.accounts import record
from controlplane.accounts.models import (
    ApiToken,
    Invitation,
    Membership,
    Role,
    SuspendedMembership,
    Team,
    User,
)
from controlplane.accounts.record import Entries
from controlplane.accounts.services import two_factor

MOST_NAMED = 10
RISING_ROLES = (Role.VIEWER, Role.MEMBER, Role.OWNER)


@transaction.atomic
def review_access() -> list[str]:
    """Removes access that the record does not confirm, and returns notes for the operator."""
    known = record.read()
    # An archive has none, but a copy of SQL has those that were ended since.
    Session.objects.all().delete()
    with record.paused():
        _disconnect_identities(known)
        return [
            *_revoke_secrets(known),
            *_correct_users(known),
            *_correct_two_factor(known),
            *_correct_roles(known),
        ]


def _revoke_secrets(known: Entries) -> list[str]:
    notes = []
    for model, name in ((ApiToken, "API tokens"), (Invitation, "Invitations")):
        dead = [row for row in model.objects.all() if not known.get(record.secret_key(row.digest))]
        for row in dead:
            row.delete()
        if dead:
            notes.append(
                f"{name} revoked, because they may have been revoked since the archive: {len(dead)}."
            )
    return notes


def _correct_users(known: Entries) -> list[str]:
    unset, demoted = 0, []
    for user in User.objects.order_by("email"):
        keys = {field: record.user_key(field, user.email, user.created_at) for field in record.USER_FIELDS}
        present = {field: known[key] for field, key in keys.items() if key in known}
        # The record may be older than an archive from another home, so it only ever lowers access.
        present |= {flag: False for flag in present.keys() - {"password"} if not getattr(user, flag)}
        if present.get("password") != user.password and record.password_key(user.password) not in known:
            present.pop("password", None)
        if "password" not in present and user.has_usable_password():
            present["password"] = make_password(None)
            unset += 1
        if "is_operator" not in present and user.is_operator:
            present["is_operator"] = False
            demoted.append(user.email)
        if any(getattr(user, field) != value for field, value in present.items()):
            User.objects.filter(pk=user.pk).update(**present)
    notes = []
    if unset:
        notes.append(
            f"Passwords cleared, because they may have been changed since the archive: {unset}. "
            "“Forgot your password?” sets a new one."
        )
    if demoted:
        notes.append(
            f"No longer operators: {_named(demoted)}. `changeover token EMAIL --operator` appoints one again."
        )
    return notes


def _disconnect_identities(known: Entries) -> None:
    """Removes doubtful links to the identity provider. The next login makes a rightful one again."""
    for identity in SocialAccount.objects.select_related("user"):
        if not known.get(record.identity_key(identity)):
            identity.delete()


def _correct_two_factor(known: Entries) -> list[str]:
    """Keeps a factor that the record does not know: it opens nothing alone, and guards the password."""
    for factor in Authenticator.objects.select_related("user"):
        if (state := known.get(record.factor_key(factor), {})) is None:
            factor.delete()
        elif state.get("used_mask"):
            factor.data["used_mask"] |= state["used_mask"]
            factor.save()
    for team in Team.objects.filter(requires_two_factor=False):
        if known.get(record.two_factor_key(team)):
            Team.objects.filter(pk=team.pk).update(requires_two_factor=True)
    without = User.objects.exclude(pk__in=two_factor.factors().values("user")).order_by("email")
    if not (locked := [user for user in without if known.get(record.two_factor_key(user))]):
        return []
    for user in locked:
        # With a key that nobody has, the second step stays shut.
        TOTP.activate(user, generate_totp_secret())
    return [
        "Cannot log in, because their second factor is newer than the archive: "
        f"{_named(list(map(str, locked)))}. "
        "`changeover reset_two_factor EMAIL` lets one in."
    ]


def _correct_roles(known: Entries) -> list[str]:
    rows: list[Membership | SuspendedMembership] = [
        *SuspendedMembership.objects.select_related("user"),
        *Membership.objects.select_related("user"),
    ]
    notes = []
    if corrected := [row for row in rows if _correct_role(row, known)]:
        notes.append(f"Teammates whose role change or removal since the archive was kept: {len(corrected)}.")
    if suspended := SuspendedMembership.objects.count():
        notes.append(
            f"Teammates suspended, because they may have been removed since the archive: {suspended}. "
            "`changeover readmit` lists and readmits them."
        )
    owned = Membership.objects.of_people().filter(role=Role.OWNER).values("team")
    waiting = SuspendedMembership.objects.values("team")
    changed = Team.objects.filter(pk__in={row.team_id for row in corrected})
    if names := sorted(map(str, changed.exclude(pk__in=owned).exclude(pk__in=waiting))):
        notes.append(
            f"Teams whose owners joined after the archive, and need a new invitation: {_named(names)}."
        )
    return notes


def _correct_role(row: Membership | SuspendedMembership, known: Entries) -> bool:
    """Aligns a membership with the record, or suspends an unknown one. Returns whether it was corrected."""
    key = record.role_key(row.team_id, row.user.email, row.user.created_at)
    is_in_force = isinstance(row, Membership)
    if key not in known:
        if is_in_force:
            SuspendedMembership.objects.create(team_id=row.team_id, user=row.user, role=row.role)
            row.delete()
        return False
    role = known[key] and min(known[key], row.role, key=RISING_ROLES.index)
    if is_in_force and role == row.role:
        return False
    if role:
        Membership.objects.update_or_create(team_id=row.team_id, user=row.user, defaults={"role": role})
    else:
        row.delete()
    return True


def _named(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
