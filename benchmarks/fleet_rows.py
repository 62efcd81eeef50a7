"""Seeds a made-up fleet. No server stands behind these rows, and nothing connects to their addresses."""

import json
import random
from collections import defaultdict
from datetime import timedelta

from django.db import connection, transaction
from django.utils import timezone

from alerts.models import Alert, AlertChannel, Delivery, Meter
from controlplane.accounts.models import ApiToken, Event, Invitation, Membership, Team, User
from fleet.models import HerokuResource
from insights.console.models import PastQuery
from insights.latest import member_series, size_series
from insights.models import Series
from insights.readings import DatabaseSize, MemberReading
from provisioning.domain.observation import MemberRole
from provisioning.models import (
    Backup,
    BackupPolicy,
    Database,
    DatabaseUser,
    Deployment,
    Host,
    Member,
    Operation,
    Plan,
    TimelineEntry,
)

VERSION = "7.0.34"
# A fleet is a number of these slices: 900 sandboxes, 100 dedicated databases, 500 teams and 10 hosts.
SLICE = 1000
DEDICATED = ["single"] * 40 + ["production"] * 50 + ["large"] * 10
SHARED, SANDBOXES_EACH, TEAMS, HOSTS = 5, 180, 500, 10
BACKUPS_EACH = 7
# Every dedicated database has what `add_tools` adds, and this share of the sandboxes.
WITH_TOOLS = 0.2
WORDS = ["shop", "blog", "orders", "events", "staging", "analytics", "chat", "search", "billing", "games"]
WELL = {"uptime": 86400, "connections": 20, "connection_limit": 800, "cpu_share": 0.1, "lag": 0}
WELL |= {"disk_used": 10**11, "disk_total": 10**12, "oplog_window": 10**6, "oplog_full": False}


def grow_to(databases):
    """Adds slices to those that are there."""
    operators, _ = Team.objects.get_or_create(name="Operators")
    channel = AlertChannel.objects.filter(team=None).first() or AlertChannel.objects.create(
        kind="email", destination="on-call@example.com"
    )
    for number in range(Host.objects.filter(name__startswith="far-").count() // HOSTS, databases // SLICE):
        _Slice(number, operators, channel).store()
    vacuum()


def vacuum():
    """As autovacuum would have, in a fleet that grew over months."""
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")


def keep_fresh():
    """As if every host had just reported."""
    now = timezone.now()
    Series.objects.update(sampled_at=now)
    Member.objects.update(seen_at=now)
    Host.objects.update(seen_at=now)
    vacuum()


class _Slice:
    def __init__(self, number, operators, channel):
        self.number, self.channel, self.now = number, channel, timezone.now()
        self.random, self.rows, self.port = random.Random(number), defaultdict(list), 20000
        self.owners = {}
        self.hosts = [self._host(f"far-{number}-{n}") for n in range(HOSTS)]
        teams = [self._team(f"{number}-{n}") for n in range(TEAMS)]
        plans = Plan.objects.in_bulk(field_name="slug")
        for slug in DEDICATED:
            self._dedicated(self.random.choice(teams), plans[slug])
        for _ in range(SHARED):
            shared = self._dedicated(operators, plans["sandbox"], is_shared=True)
            for _ in range(SANDBOXES_EACH):
                self._database(self.random.choice(teams), shared.plan, shared.deployment, is_sandbox=True)

    def store(self):
        with transaction.atomic():
            for model, rows in self.rows.items():
                model.objects.bulk_create(rows)

    def _add(self, row):
        self.rows[type(row)].append(row)
        return row

    def _host(self, name):
        return self._add(Host(id=name, name=name, address=f"{name}.invalid", seen_at=self.now))

    def _team(self, name):
        team = self._add(Team(name=f"Team {name}"))
        owner = self._add(User(email=f"owner-{name}@example.com", password="!"))
        self._add(Membership(team=team, user=owner, role="owner"))
        self.owners[team] = owner
        return team

    def _dedicated(self, team, plan, is_shared=False):
        deployment = Deployment(team=team, topology=plan.topology, state="ready", is_shared=is_shared)
        deployment.version, deployment.fcv, deployment.key = VERSION, "7.0", "k" * 96
        deployment.memory_mb, is_set = plan.memory_mb, plan.topology == "replica_set"
        deployment.replica_set = "rs" if is_set else ""
        self._add(deployment)
        roles = ["primary", "secondary", "secondary"] if is_set else ["standalone"]
        for number, (role, host) in enumerate(zip(roles, self.random.sample(self.hosts, 3), strict=False)):
            self._member(deployment, number, host, MemberRole(role))
        database = self._database(team, plan, deployment)
        self._add(size_series(deployment.pk, [DatabaseSize(database.namespace, *[10**8] * 3)], self.now))
        self._add(BackupPolicy(database=database, backup_due_at=self.now + timedelta(days=1)))
        for days in range(BACKUPS_EACH):
            self._backup(database, self.now - timedelta(days=days))
        self._alert(database, is_open=self.random.random() < 0.05)
        return database

    def _member(self, deployment, number, host, role):
        self.port += 1
        member = Member(deployment=deployment, number=number, host=host, role=role, seen_at=self.now)
        member.address, member.should_run = f"{host.address}:{self.port}", True
        member.version = member.wanted_version = VERSION
        reading = MemberReading(member.address, self.now, role, version=VERSION, **WELL)
        self._add(member_series(deployment.pk, self._add(member).pk, reading))

    def _database(self, team, plan, deployment, is_sandbox=False):
        database = Database(team=team, plan=plan, deployment=deployment, is_sandbox=is_sandbox)
        database.has_served = True
        database.name = f"{self.random.choice(WORDS)}-{database.pk.hex[:10]}"
        database.namespace, database.stored_bytes = database.pk.hex, self.random.randrange(10**8)
        self._add(DatabaseUser(database=self._add(database), username="app", password="p" * 40))
        operation = self._operation(database, "create")
        self._add(
            TimelineEntry(operation=operation, name="login", title="Create the database's user", state="done")
        )
        for ending in ("requested", "succeeded"):
            about = {"team": team, "database_id": database.pk, "operation_id": operation.pk}
            self._add(Event(kind=f"operation.{ending}", message=f"{operation.title}: {ending}.", **about))
        if team in self.owners and (not is_sandbox or self.random.random() < WITH_TOOLS):
            self.add_tools(database, operation, self.owners[team])
        return database

    def add_tools(self, database, operation, owner):
        """Adds a service account, an invitation, a channel with deliveries, past queries and an add-on."""
        team, name = database.team, database.pk.hex
        robot = self._add(User(email=f"{name}@service.invalid", service_name=name, password="!"))
        self._add(Membership(team=team, user=robot, role="member"))
        later = self.now + timedelta(days=7)
        self._add(ApiToken(user=robot, name=name, digest=name, token_key=name[:15], expiry=later))
        invited = {"email": f"{name}@example.com", "role": "member", "digest": name, "expires_at": later}
        self._add(Invitation(team=team, invited_by=owner, **invited))
        address = {"destination": f"https://{name}.invalid/", "label": f"{name}.invalid"}
        channel = self._add(AlertChannel(team=team, kind="webhook", operation_endings=True, **address))
        meter = self._add(Meter(key=name, channel=channel, label=channel.label, sent_at=self.now))
        for _ in range(3):
            about = {"team": team, "channel": channel, "meter": meter, "operation": operation}
            self._add(Delivery(action="trigger", state="sent", sent_at=self.now, **about))
        for number in range(5):
            text = json.dumps({"collection": "orders", "filter": f"{{customer: {number}}}"})
            self._add(PastQuery(user=owner, database=database, text=text, digest=number, ran_at=self.now))
        if database.is_sandbox:
            self._add(HerokuResource(id=database.pk, database=database, name=name, state="provisioned"))

    def _operation(self, database, kind):
        about = {"team": database.team, "database": database, "deployment": database.deployment}
        ended = {"state": "succeeded", "due_at": None, "started_at": self.now, "finished_at": self.now}
        title = f"{kind.capitalize()} {database}"
        return self._add(Operation(kind=kind, title=title, on_sandbox=database.is_sandbox, **about, **ended))

    def _backup(self, database, at):
        backup = Backup(team=database.team, database=database, operation=self._operation(database, "backup"))
        backup.occasion, backup.state, backup.version, backup.consistent_at = "scheduled", "good", VERSION, at
        backup.is_replicated = bool(database.deployment.replica_set)
        self._add(backup)

    def _alert(self, database, is_open):
        key = Alert.key_of(database.pk, "index_size", "", "warning")
        alert = Alert(key=key, team=database.team, database=database, kind="index_size", since=self.now)
        alert.severity, alert.summary = "warning", "Its indexes take 1.1 GB."
        if not is_open:
            alert.state, alert.resolved_at, alert.resolution = "resolved", self.now, "cleared"
        about = {"channel": self.channel, "alert": self._add(alert)}
        meter = self._add(Meter(key=key, label="on-call@example.com", sent_at=self.now, **about))
        self._add(Delivery(meter=meter, action="trigger", state="sent", sent_at=self.now, **about))
