"""Account services for pages, the API and commands. A function that takes an `actor` checks their role."""

from controlplane.accounts.services.users import first_operator

__all__ = ["first_operator"]
