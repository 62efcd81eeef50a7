from typing import Any


class ChangeoverError(Exception):
    """Has the fields of the API's errors: a stable `code`, and a `detail` that names the cause."""

    def __init__(self, code: str, detail: str, errors: list[dict[str, Any]] | None = None) -> None:
        super().__init__(detail)
        self.code, self.detail = code, detail
        self.errors = errors or [{"code": code, "detail": detail, "attr": None}]


class BadInput(ChangeoverError):
    """Something that the caller gave cannot be used. Nothing was changed."""


class Refused(ChangeoverError):
    """The request cannot work, or cannot work now. Nothing was changed."""


class NotFound(Refused):
    pass


class Denied(Refused):
    """The token is wrong or has expired, or its role is too low."""


class Unreachable(ChangeoverError):
    """No usable answer came. With the code `in_doubt`, the request may have taken effect."""
