"""What pages, the API and commands all call. Callers check the role first, through `access`."""

from controlplane.accounts.services.users import first_operator

__all__ = ["first_operator"]
