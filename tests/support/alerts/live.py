"""A real control plane whose alerts go to a real mail server and to a PagerDuty on loopback."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import httpx

from tests.fixtures.stack import BRISK
from tests.support.databases import Hosted
from tests.support.heroku import basic
from tests.support.mail import Mailbox
from tests.support.pagerduty import KEY, PagerDutyServer
from tests.support.stack import Stack
from tests.support.waiting import until

OLD, NEW = "7.0.34", "8.0.23"
PAGERDUTY = {"kind": "pagerduty", "routing_key": KEY}
# The machine's own disk and load are not what these tests are about.
OF_THE_MACHINE = ("disk_full", "cpu")


@dataclass(frozen=True)
class Live:
    stack: Stack
    pagerduty: PagerDutyServer
    mailbox: Mailbox

    def call(self, method, route, body=None):
        response = self.stack.api.request(method, route, json=body)
        assert response.is_success, response.text
        return response.json()

    def listed(self, route, **filters):
        return self.stack.api.get(route, params=filters).raise_for_status().json()["results"]

    def add_channels(self):
        self.call("POST", "alert-channels/", PAGERDUTY)
        self.call("POST", "alert-channels/", {"kind": "email", "address": "oncall@example.com"})

    def host(self, name, **order):
        return self._quietened(name, Hosted.create(self.stack, OLD, name=name, **order))

    def order_add_on(self, heroku, plan, version):
        add_on, url = heroku.add(plan, options={"version": version}), f"{self.stack.url}/heroku/resources"
        login = {"Authorization": basic()}
        httpx.post(url, json=add_on.order, headers=login, timeout=60, trust_env=False).raise_for_status()
        until(lambda: add_on.state == "provisioned", timeout=300)
        (database,) = self.listed("databases/", name=add_on.name)
        return Hosted(self.stack, database["id"], database["deployment"])

    def watch(self, name, servers):
        watched = self.call("POST", "deployments/watch/", {"name": name, "uri": servers.uri()})
        return self._quietened(name, Hosted(self.stack, watched["database"], watched["id"]))

    def _quietened(self, name, hosted):
        subject = Subject(self, name, hosted)
        subject.tune(*OF_THE_MACHINE, enabled=False)
        return subject


@dataclass(frozen=True)
class Subject:
    """One database, and what has been told about it."""

    live: Live
    name: str
    hosted: Hosted

    def tune(self, *kinds, **changes):
        for kind in kinds:
            self.live.call("PATCH", f"databases/{self.hosted.id}/alert-rules/{kind}/", changes)

    def alerts(self, **filters):
        return self.live.listed("alerts/", database=self.hosted.id, **filters)

    def deliveries(self, **filters):
        return self.live.listed("deliveries/", database=self.hosted.id, **filters)

    def pages(self, kind=None):
        return [page for page in self.live.pagerduty.triggers(kind) if page["payload"]["source"] == self.name]

    def actions(self, page):
        events = self.live.pagerduty.events
        return [event["event_action"] for event in events if event["dedup_key"] == page["dedup_key"]]

    @property
    def subjects(self):
        every = (message["Subject"] for message in self.live.mailbox.messages)
        return [subject for subject in every if f" on {self.name}:" in subject]

    def await_samples(self, rounds=1):
        for _ in range(rounds):
            before = self._sightings()
            until(lambda before=before: not before & self._sightings())

    def _sightings(self):
        return {member["seen_at"] for member in self.hosted.deployment["members"]}


@contextmanager
def live_stack(base=BRISK, before_start=lambda stack: None, **settings):
    with ExitStack() as cleanup:
        pagerduty, mailbox = cleanup.enter_context(PagerDutyServer()), Mailbox()
        mailbox.start()
        cleanup.callback(mailbox.stop)
        far_sides = {"PAGERDUTY_EVENTS_URL": pagerduty.url, "EMAIL_URL": mailbox.url, "no_proxy": "127.0.0.1"}
        stack = cleanup.enter_context(Stack(base | far_sides | settings, [OLD, NEW], autostart=False))
        before_start(stack)
        stack.start(timeout=600)
        yield Live(stack, pagerduty, mailbox)
        assert not pagerduty.malformed
