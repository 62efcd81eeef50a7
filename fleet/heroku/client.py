"""Calls Heroku about one leased resource, with that resource's OAuth tokens."""

from datetime import timedelta
from http import HTTPStatus
from typing import Any

from django.utils import timezone

from controlplane import leases
from fleet.heroku import platform
from fleet.heroku.platform import CallFailed
from fleet.models import HerokuResource

# Longer than one call can take. It is renewed before each.
LEASE_SECONDS = 4.5 * platform.TIMEOUT_SECONDS
TOKEN_MARGIN = timedelta(minutes=2)
# Of 200 items each. A list that never ends must not hold a worker.
MAX_PAGES = 50


class Stuck(Exception):
    """The resource has a problem that no retry can fix."""


class ResourceClient:
    def __init__(self, resource: HerokuResource) -> None:
        self.resource, self.path = resource, f"/addons/{resource.pk}"
        # It is lost once another worker takes the resource, or the resource is deprovisioned.
        self.lease = leases.held_on(resource, LEASE_SECONDS)

    def store(self, **fields: Any) -> None:
        """Stores the fields and renews the lease, or raises LeaseLost."""
        self.lease.renew(**fields)
        vars(self.resource).update(fields)

    def authorize(self) -> None:
        if self.resource.refresh_token:
            return
        try:
            self._save_tokens(platform.exchange(self.resource.grant))
        except CallFailed as failure:
            if self.resource.grant_expires_at and self.resource.grant_expires_at < timezone.now():
                raise Stuck(
                    f"{failure} The grant has expired, so Changeover cannot call Heroku's API."
                ) from None
            # Even a refusal may pass: the worker can be ahead of the answer to the provision.
            raise CallFailed(str(failure), retry_after=failure.retry_after) from None

    def call(self, action: str, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        return self._request(action, method, path, body).body

    def read_all(self, action: str, path: str) -> list[Any]:
        """Reads every page of a list."""
        found, page = [], ""
        for _ in range(MAX_PAGES):
            answer = self._request(action, "GET", path, None, page)
            found += platform.items(answer.body)
            if not (page := answer.next_range):
                return found
        raise CallFailed(f"{action}: Heroku's list has more than {MAX_PAGES} pages.")

    def _request(
        self, action: str, method: str, path: str, body: dict[str, Any] | None, page: str = ""
    ) -> platform.Answer:
        self.authorize()
        self.store()
        expires_at = self.resource.access_expires_at
        if expires_at and expires_at > timezone.now() + TOKEN_MARGIN:
            try:
                return platform.call(action, self.resource.access_token, method, path, body, page)
            except CallFailed as failure:
                if failure.status != HTTPStatus.UNAUTHORIZED:
                    raise
            self.store()
        self._save_tokens(platform.refresh(self.resource.refresh_token))
        self.store()
        return platform.call(action, self.resource.access_token, method, path, body, page)

    def _save_tokens(self, tokens: platform.Tokens) -> None:
        """Saves the tokens even if the lease is lost, since a grant works only once."""
        fields = {
            "grant": "",
            "access_token": tokens.access,
            "refresh_token": tokens.refresh,
            "access_expires_at": timezone.now() + timedelta(seconds=tokens.seconds),
        }
        HerokuResource.objects.live().filter(pk=self.resource.pk).update(**fields)
        vars(self.resource).update(fields)
