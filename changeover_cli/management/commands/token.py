from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from controlplane.accounts.addresses import clean_address
from controlplane.accounts.services.tokens import DEFAULT_DAYS, create_token
from controlplane.accounts.services.users import ensure_user
from controlplane.schema_state import ensure_migrated


class Command(BaseCommand):
    help = f"Prints an API token that lasts {DEFAULT_DAYS} days. Creates the user, with a team, if new."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--operator", action="store_true", help="make the user an operator")

    def handle(self, *args: Any, email: str, operator: bool, **options: Any) -> None:
        address = clean_address(email)
        ensure_migrated()
        self.stdout.write(create_token(ensure_user(address, operator=operator), "Command line"))
