from controlplane.accounts.models.events import Event
from controlplane.accounts.models.invitations import Invitation
from controlplane.accounts.models.teams import Membership, Role, SuspendedMembership, Team
from controlplane.accounts.models.tokens import ApiToken
from controlplane.accounts.models.two_factor import TwoFactorSecret
from controlplane.accounts.models.users import User

__all__ = [
    "ApiToken",
    "Event",
    "Invitation",
    "Membership",
    "Role",
    "SuspendedMembership",
    "Team",
    "TwoFactorSecret",
    "User",
]
