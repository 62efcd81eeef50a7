"""Which connections to a member are the control plane's, or the members' own."""

from provisioning.drivers.connections import APP_NAME


def is_changeovers(user: object, application: object) -> bool:
    """Return whether a connection is Changeover's or a member's.

    A copy and the Running operations page log in as a customer's user, so only the application's name tells.
    """
    return application == APP_NAME or user == "__system" or str(user).startswith("changeover-")
