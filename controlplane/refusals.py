"""Reasons to say no, raised anywhere and shown by pages, the API and the command alike."""


class Refusal(Exception):
    """The request cannot work. The message names the cause and the way out; the code is stable."""

    status = 400

    def __init__(self, code: str, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.field = field


class Forbidden(Refusal):
    """Whoever asks is not let in."""

    status = 403


class NotFound(Refusal):
    """What the request names is not there."""

    status = 404


class Conflict(Refusal):
    """The request could work, but not in the present state."""

    status = 409


class Busy(Refusal):
    """The request could work once others have ended."""

    status = 429


class Unavailable(Refusal):
    """The request could work once something that Changeover needs is back."""

    status = 503
    retry_seconds = 10
