"""Whether the requester of a version change has accepted that it breaks a driver or a feature."""

from provisioning.models import Operation, OperationKind
from provisioning.rolling.params import ChangeVersionParams


class AcceptingParams(ChangeVersionParams):
    accept_incompatible: bool = False


def is_accepted(operation: Operation) -> bool:
    if operation.kind != OperationKind.CHANGE_VERSION:
        return False
    # A rehearsal's copy has no application to break, and is there to show what happens.
    return operation.database.is_scratch or AcceptingParams.of(operation).accept_incompatible
