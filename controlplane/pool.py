"""Bounds the requests that wait on a database or on another host, so that threads stay free for the rest.

Such a request takes a turn before it waits, and keeps it until its response has been produced.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import render

from controlplane.refusals import Busy
from controlplane.webserver import threads

# In one web process. Logins, /healthz and whatever needs only SQL have the other threads to themselves.
TURNS = threads - 6
# The last ones go only to teams that have none.
RESERVED = 6
RETRY_SECONDS = 5


@dataclass(frozen=True)
class Kind:
    code: str
    plural: str
    per_team: int
    # Lower where each costs much memory or CPU. The last one goes only to a team that has none of the kind.
    in_all: int = TURNS


QUERY = Kind("console_busy", "queries", 6)
ACTIVITY = Kind("activity_busy", "requests for running operations", 4)
CLUSTER = Kind("clusters_busy", "requests to clusters", 4)
MEMBERS = Kind("members_busy", "requests to members", 6)
LOOKUP = Kind("lookups_busy", "lookups of a URL's host", 2, 6)
MAIL = Kind("mail_busy", "emails", 4)
SIGN_ON = Kind("sign_on_busy", "logins through the identity provider", 6)
LOG = Kind("logs_busy", "log reads", 4, in_all=6)
SOURCE = Kind("too_many_copies", "connection tests", 2, in_all=3)
DOWNLOAD = Kind("too_many_downloads", "downloads", 3, in_all=4)
EXPORT = Kind("too_many_exports", "exports", 2, in_all=3)


class RequestSlots:
    def __init__(self) -> None:
        self._taken: list[tuple[UUID | None, Kind]] = []
        self._lock = threading.Lock()

    def take(self, team_id: UUID | None, kind: Kind) -> None:
        with self._lock:
            self._refuse_surplus(team_id, kind)
            self._taken.append((team_id, kind))

    def release(self, team_id: UUID | None, kind: Kind) -> None:
        with self._lock:
            self._taken.remove((team_id, kind))

    def _refuse_surplus(self, team_id: UUID | None, kind: Kind) -> None:
        teams = [team for team, _ in self._taken]
        alike = [team for team, other in self._taken if other == kind]
        if team_id and alike.count(team_id) >= kind.per_team:
            cause = f"Your team has {kind.per_team} {kind.plural} running. Wait for one to end."
        elif len(alike) >= kind.in_all - (team_id in alike) or alike.count(team_id) >= kind.per_team:
            cause = f"Too many {kind.plural} are running at once. Try again soon."
        elif len(teams) >= TURNS - (RESERVED if team_id in teams else 0):
            cause = "Too many requests are waiting for databases at once. Try again in a few seconds."
        else:
            return
        raise Busy(kind.code, cause)


@dataclass
class _Request:
    has_turn: bool = False
    was_refused: bool = False
    ending: ExitStack = field(default_factory=ExitStack)


_turns = RequestSlots()
_request: ContextVar[_Request | None] = ContextVar("request", default=None)


def take_slot(team_id: UUID | None, kind: Kind) -> None:
    """Takes a slot for this request, or raises Busy, so call it before changing anything.

    `None` is for work of no team. A request takes one slot however often it asks; workers and commands none.
    """
    if (request := _request.get()) and not request.has_turn:
        try:
            _turns.take(team_id, kind)
        except Busy:
            request.was_refused = True
            raise
        request.has_turn = True
        request.ending.callback(_turns.release, team_id, kind)


@dataclass
class _Stream:
    """A response's content with a callback, which Django calls even if nobody began to read."""

    chunks: Any
    close: Callable[[], None]

    def __iter__(self) -> Iterator[bytes]:
        return self.chunks


class SlotMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        current = _Request()
        with current.ending:
            token = _request.set(current)
            try:
                response = self.get_response(request)
            finally:
                _request.reset(token)
            if current.has_turn and isinstance(response, StreamingHttpResponse):
                # A download keeps its thread for as long as its client reads.
                release = current.ending.pop_all().close
                response.streaming_content = _Stream(response.streaming_content, release)
        if current.was_refused and response.status_code == Busy.status:
            response["Retry-After"] = RETRY_SECONDS
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        """Renders Busy for a page that has no place of its own for the refusal."""
        if isinstance(error, Busy):
            return render(request, "429.html", {"cause": error}, status=error.status)
        return None
