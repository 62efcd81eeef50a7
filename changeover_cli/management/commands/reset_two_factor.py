from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from controlplane.accounts.addresses import clean_address
from controlplane.accounts.models import User
from controlplane.accounts.services import two_factor
from controlplane.refusals import Refusal
from controlplane.schema_state import ensure_migrated


class Command(BaseCommand):
    help = "Removes a user's authenticator app, passkeys and recovery codes, and logs them out everywhere."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")

    def handle(self, *, email: str, **options: Any) -> None:
        address = clean_address(email)
        ensure_migrated()
        if not (user := User.objects.filter(email=address).first()):
            raise Refusal("unknown_user", f"There is no user {address}.")
        if two_factor.reset(user):
            self.stdout.write(f"Two-factor login is off for {user}, who can log in and set it up again.")
        else:
            self.stdout.write(f"{user} has no two-factor login.")
