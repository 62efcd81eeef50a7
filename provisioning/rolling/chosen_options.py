"""Whether a customer's options can go along to another version."""

from collections.abc import Iterable

from controlplane.refusals import Conflict
from provisioning.domain import choices
from provisioning.domain.text import listed
from provisioning.models import Deployment
from provisioning.models.options import AllowedOption


def require_allowed_on(deployment: Deployment, versions: Iterable[str]) -> None:
    """Give every version on the way, since a change can end at any of them."""
    if not (chosen := choices.of_customer(deployment.options)):
        return
    options = AllowedOption.objects.filter(name__in=chosen)
    for version in versions:
        if barred := sorted(chosen.keys() - {option.name for option in options.on(version)}):
            raise Conflict(
                "option_not_allowed",
                f"The database sets {listed(barred)}, which operators do not allow on {version}. "
                "Go back to the default under Server options on the Admin tab first, or ask an operator.",
            )
