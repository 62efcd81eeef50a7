"""Single sign-on. Heroku's two tokens vouch for the resource and the time, and one also for the person."""

import hashlib
import re
import secrets
from collections.abc import Mapping
from uuid import UUID

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from controlplane.accounts.addresses import clean_address
from controlplane.accounts.events import record_event
from controlplane.accounts.models import Membership, Role, User
from controlplane.refusals import Forbidden, Refusal
from fleet.heroku import resources
from fleet.models import HerokuResource, HerokuVisitor

WINDOW_SECONDS = 300
MAX_VISITORS = 500
AGAIN = "Open the add-on from Heroku again."


@transaction.atomic
def admit(form: Mapping[str, str]) -> HerokuVisitor:
    pk, timestamp, email = _verified(form)
    resource = resources.locked(pk)
    # Kept for longer than they are valid, in case the web servers' clocks differ.
    resource.sign_ons.filter(timestamp__lt=timezone.now().timestamp() - 10 * WINDOW_SECONDS).delete()
    if not resource.sign_ons.get_or_create(timestamp=timestamp)[1]:
        raise Forbidden("sign_on_used", f"This sign-on has been used. {AGAIN}")
    visitor = _visitor(resource, email)
    if visitor.user.is_operator or not visitor.user.is_active:
        raise Forbidden("sign_on_barred", "You cannot sign on to this account from Heroku. Ask an operator.")
    assert resource.database
    # A member cannot delete the database or invite anyone.
    Membership.objects.update_or_create(
        team=resource.database.team, user=visitor.user, defaults={"role": Role.MEMBER}
    )
    record_event(resource, "heroku.signed_on", f"{visitor} signed on from Heroku.", visitor.user)
    return visitor


def _verified(form: Mapping[str, str]) -> tuple[UUID, int, str]:
    named, timestamp = form.get("resource_id", ""), form.get("timestamp", "")
    visit, email = f"{named}:{settings.HEROKU_SSO_SALT}:{timestamp}", form.get("email", "")
    person = f"{visit}:{form.get('user_id', '')}:{email}"
    is_personal = _is_hash(form.get("user_scoped_resource_token", ""), "sha256", person)
    is_signed = is_personal or _is_hash(form.get("resource_token", ""), "sha1", visit)
    is_uuid = re.fullmatch(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", named)
    # Digits alone: a hash of this form can be extended by someone who does not know the salt.
    if not (is_signed and is_uuid and re.fullmatch(r"[0-9]{1,12}", timestamp)):
        raise Forbidden("sign_on_invalid", f"This sign-on is not from Heroku. {AGAIN}")
    if abs(timezone.now().timestamp() - int(timestamp)) > WINDOW_SECONDS:
        raise Forbidden("sign_on_stale", f"This sign-on has expired. {AGAIN}")
    return UUID(named), int(timestamp), _address(email) if is_personal else ""


def _is_hash(token: str, algorithm: str, text: str) -> bool:
    return constant_time_compare(hashlib.new(algorithm, text.encode(errors="replace")).hexdigest(), token)


def _address(named: str) -> str:
    try:
        return clean_address(named)
    except Refusal:
        return ""


def _visitor(resource: HerokuResource, email: str) -> HerokuVisitor:
    if known := resource.visitors.filter(email=email).first():
        return known
    if resource.visitors.count() >= MAX_VISITORS:
        raise Forbidden("too_many_visitors", f"At most {MAX_VISITORS} people can use one add-on's pages.")
    # Readable in the activity feed. Nobody can have taken it beforehand, and no reset link reaches it.
    label = re.sub(r"[^a-z0-9.+=_-]", "_", email.replace("@", "="))[:64].strip(".") or "someone"
    alias = f"{label}@{secrets.token_hex(6)}.heroku.invalid"
    user = User.objects.create(email=alias, password=make_password(None))
    return resource.visitors.create(email=email, user=user)
