from controlplane.accounts.models.events import Event
from controlplane.accounts.models.teams import Membership, Role, Team
from controlplane.accounts.models.users import User

__all__ = ["Event", "Membership", "Role", "Team", "User"]
