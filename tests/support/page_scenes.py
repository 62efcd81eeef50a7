"""An installation that is empty, full or failing: rows, and real servers where a page looks inside."""

import time
import uuid
from datetime import timedelta
from functools import cached_property

from django.utils import timezone

from alerts.models import Alert, AlertChannel
from controlplane.accounts.events import record_event
from controlplane.accounts.models import Role
from controlplane.accounts.services import invitations, service_accounts, tokens
from fleet.campaigns import reconcile, requests
from fleet.models import HerokuResource
from insights.console import history as query_history
from insights.console.queries import query_of
from insights.demo import shop
from insights.profiler import services as profiler
from provisioning.models import BackupPolicy, Database, Plan
from provisioning.runtime import members
from provisioning.runtime.operations import Requester
from tests.support import monitoring, past_samples
from tests.support.accounts import make_user
from tests.support.advice.live import application, fill
from tests.support.alerts.scene import DOWN, Scene
from tests.support.inside import database_on
from tests.support.logs import append, line
from tests.support.rows import databases
from tests.support.rows.clusters import make_cluster
from tests.support.rows.hosts import fall_silent, make_agent
from tests.support.rows.sandboxes import make_sandbox

LONG_NAME = "customer_orders_production_eu_west_1_do_not_delete_2026_archive"
CAUSE = "127.0.0.1:20417 exited three times on 8.0.23: cannot open /var/lib/changeover/members/0f3c9a7e/data"

LISTING = {name: ["_id_"] for name in ("orders", "fs.files", "fs.chunks", "billing$invoices", "long_" * 20)}


class Empty:
    """A page's row is the attribute named like the word before its id. Each is made on first use."""

    versions, plans, allowed_options, new = "7.0.34", "production", "setParameter.notablescan", "pagerduty"
    operations = alerts = settings = campaigns = invitations = None
    # For the pages that only another kind of database has.
    cluster = shared = watched = None

    def __init__(self, user, team, servers):
        self.user, self.team, self.servers = user, team, servers
        self.teams = self.usage = team.pk
        self.hosts = databases.make_host().pk

    @cached_property
    def database(self):
        database = database_on(self.servers, self.team, "store", fcv="8.0")
        leader = self.servers.primary().address
        for member in database.deployment.members.all():
            member.role = "primary" if member.address == leader else "secondary"
            member.version = member.wanted_version = database.deployment.version
            member.save()
        database.users.create(username="app", password="pw")
        BackupPolicy.objects.create(database=database)
        return database

    @property
    def databases(self):
        return self.database.pk


class Full(Empty):
    def __init__(self, user, team, servers):
        super().__init__(user, team, servers)
        self.use_the_database()
        self.add_past_queries()
        self.cluster = make_cluster(user, team).pk
        sandbox = make_sandbox(team, stored_bytes=300 * 2**20)
        self.shared = sandbox.deployment.database.pk
        self.watched = monitoring.make_database(team, "legacy").pk
        self.neighbour = databases.make_database(team, LONG_NAME)
        self.agent = make_agent(2, zone="rack-2", capacity_mb=16384)
        self.add_on = HerokuResource.objects.create(pk=uuid.uuid4(), database=sandbox, name="mongo-oval-123")
        self.add_people()
        self.add_history()
        self.alerting = Scene(user, team)
        Plan.objects.filter(name="").update(name="Custom")
        self.settings = self.alerting.mail(f"{LONG_NAME}@example.com").pk
        self.alerting.page()
        self.alerting.tune("member_down", hold_seconds=0)
        self.alerting.set(self.alerting.secondary, **DOWN)
        self.raise_alerts()
        self.campaign = requests.start(Requester(user), version="8.0.23", notice_hours=48)
        self.campaigns = self.campaign.pk
        for _ in range(3):
            reconcile.tick(self.campaigns)

    def add_past_queries(self):
        for typed in (
            {"collection": "orders"},
            {"collection": LONG_NAME, "pipeline": f'[\n  {{$match: {{note: "{LONG_NAME * 3}"}}}}\n]'},
            {"collection": "orders", "filter": "{status: 'paid'}", "sort": "{total: -1}", "limit": 50},
        ):
            query_history.remember(
                self.user, Database.objects.get(pk=self.databases), query_of(**typed), typed
            )

    def use_the_database(self):
        with application(self.servers, self.database) as client:
            data = client[self.database.namespace]
            fill(data.orders)
            data.orders.insert_one({"_id": 1, "note": LONG_NAME * 3})
            data.orders.create_index("state")
            data.orders.create_index(["state", "n"])
            data[LONG_NAME].insert_one({})
            profiler.switch(self.user, self.database, enabled=True, slow_ms=0)
            shop.look_up_orders(data)
        self.servers.client().billing.orders.replace_one({"_id": 1}, {}, upsert=True)
        past_samples.fill_every_tier(self.database, int(time.time()))

    def add_people(self):
        make_user(f"{LONG_NAME}@example.com", self.team, Role.VIEWER)
        tokens.create_token(self.user, LONG_NAME)
        service_accounts.create(self.user, self.team, LONG_NAME, Role.MEMBER)
        link = invitations.invite(self.user, self.team, "new@example.com", Role.MEMBER).link
        self.invitations = link.split("/")[-2]

    def add_history(self):
        for days in range(3):
            databases.make_backup(self.database, timedelta(days=days, hours=1), collections=LISTING)
        databases.make_slice(self.database, timedelta(days=3), timedelta(minutes=1))
        gone = databases.make_database(self.team, "retired", state="deleted")
        databases.make_backup(gone, timedelta(days=1))
        Database.objects.filter(pk=gone.pk).update(deleted_at=timezone.now())
        for member in self.database.deployment.members.all():
            lines = [line("Slow query", at=time.time(), severity=level, ns=LONG_NAME) for level in "IIWE"]
            append(members.mongod_of(member).log, *lines)
        self.operations = self.add_change("succeeded").pk

    def add_change(self, state, database=None, reason=""):
        now = timezone.now()
        change = monitoring.make_operation(
            database or self.database,
            title="Change store from 7.0.34 to 8.0.23",
            params={"version": "8.0.23", "from": "7.0.34", "accept_irreversible": False},
            state=state,
            reason=reason,
            started_at=now,
            finished_at=None if state == "paused" else now,
            pause_requested=state == "paused",
        )
        for member in change.deployment.members.all():
            ending = {"state": "failed" if reason else "done", "detail": reason, "finished_at": now}
            change.steps.create(name="restart", title=f"Restart {member} on 8.0.23", **ending)
        record_event(change, f"operation.{state}", f"{change}: {state}. {reason}")
        return change

    def raise_alerts(self):
        self.alerting.sample()
        self.alerting.evaluate()
        self.alerting.deliver()
        self.alerts = Alert.objects.latest("created_at").pk


class Failing(Full):
    """Its database's members have all stopped."""

    def __init__(self, user, team, servers):
        super().__init__(user, team, servers)
        now = timezone.now()
        self.operations = self.add_change("failed", reason=CAUSE).pk
        self.add_change("paused")
        self.add_change("rolled_back", self.neighbour, CAUSE)
        self.hosts = fall_silent(self.agent).pk
        self.invitations = "expired"
        self.campaign.refresh_from_db()
        self.campaign.targets.update(state="failed", reason=CAUSE)
        self.campaign.state, self.campaign.halted, self.campaign.reason = "paused", True, CAUSE
        self.campaign.save()
        HerokuResource.objects.update(problem="Heroku answered 503.", failing_since=now - timedelta(hours=1))
        Database.objects.sandboxes().update(restriction="quota", restricted_at=now, stored_bytes=600 * 2**20)
        AlertChannel.objects.update(keeps_failing=True)
        self.alerting.has_operations = True
        self.alerting.states |= dict.fromkeys(self.database.deployment.members.all(), DOWN)
        self.raise_alerts()

    @cached_property
    def database(self):
        return databases.make_database(self.team, "checkout")

    def use_the_database(self):
        """Nothing listens at its addresses."""
