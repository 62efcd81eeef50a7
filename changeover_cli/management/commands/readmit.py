from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from controlplane.accounts.addresses import clean_address
from controlplane.accounts.models import SuspendedMembership, User
from controlplane.accounts.services import suspended
from controlplane.refusals import Refusal
from controlplane.schema_state import ensure_migrated


class Command(BaseCommand):
    help = "Lists the teammates that a restore has suspended, or readmits them."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        whose = parser.add_mutually_exclusive_group()
        whose.add_argument("email", nargs="*", default=[], help="readmit these teammates")
        whose.add_argument("--all", action="store_true", dest="everyone", help="readmit everyone")
        parser.add_argument(
            "--except",
            nargs="+",
            action="extend",
            default=[],
            dest="spared",
            metavar="EMAIL",
            help="with --all: leave these suspended",
        )

    def handle(self, *, email: list[str], everyone: bool, spared: list[str], **options: Any) -> None:
        if spared and not everyone:
            raise Refusal("all_required", "--except needs --all.")
        ensure_migrated()
        rows = SuspendedMembership.objects.select_related("team", "user").order_by(
            "team__name", "user__email"
        )
        chosen = rows.exclude(user__in=_users(spared)) if everyone else rows.filter(user__in=_users(email))
        for row in chosen:
            suspended.readmit(None, row.team, row.user_id)
            self.stdout.write(f"Readmitted: {row}")
        self.stdout.write("\n".join(f"Suspended: {row}" for row in rows) or "No teammate is suspended.")


def _users(typed: list[str]) -> list[User]:
    """Returns the users with these addresses, and refuses a typo, which in --except would readmit one."""
    addresses = {clean_address(text.strip().rstrip(",;")) for text in typed}
    users = list(User.objects.filter(email__in=addresses))
    if unknown := addresses - {user.email for user in users}:
        raise Refusal("unknown_user", f"There is no user {min(unknown)}. Nobody was readmitted.")
    return users
