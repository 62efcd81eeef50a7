"""Checks that a customer's server options are allowed on another version."""

from collections.abc import Iterable

from controlplane.refusals import Conflict
from provisioning.domain import choices
from provisioning.domain.text import listed
from provisioning.models import Deployment
from provisioning.models.options import AllowedOption


def require_allowed_on(deployment: Deployment, versions: Iterable[str]) -> None:
    """Refuses unless each version allows the options. Pass every hop's, since a change can stop at any."""
    if not (chosen := choices.of_customer(deployment.options)):
        return
    options = AllowedOption.objects.filter(name__in=chosen)
    for version in versions:
        if disallowed := sorted(chosen.keys() - {option.name for option in options.on(version)}):
            raise Conflict(
                "option_not_allowed",
                f"The database sets {listed(disallowed)}, which operators do not allow on {version}. "
                "Go back to the default under Server options on the Admin page first, or ask an operator.",
            )
