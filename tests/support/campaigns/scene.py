"""A fleet of rows. Its operations are ended by the test; test_with_servers.py lets real ones run."""

from datetime import timedelta
from itertools import count

from django.utils import timezone

from controlplane.accounts.models import Membership, Team, User
from fleet.campaigns import reconcile, requests
from fleet.models import Campaign
from fleet.notices import delivery
from insights.latest import member_series, save_latest
from insights.readings import MemberReading
from provisioning.domain.observation import MemberRole
from provisioning.domain.versions import sort_key
from provisioning.models import Database, Deployment, Host, Operation, Plan, Version
from provisioning.runtime import shared
from provisioning.runtime.operations import Requester

OLD, NEW = "7.0.34", "8.0.23"


class Scene:
    def __init__(self, operator, clock=None):
        self.operator, self.clock, self.numbers = operator, clock, count(1)

    def team(self, name=None, owners=1):
        team = Team.objects.create(name=name or f"team-{next(self.numbers)}")
        for _ in range(owners):
            user = User.objects.create(email=f"owner-{next(self.numbers)}@example.com")
            Membership.objects.create(team=team, user=user, role="owner")
        return team

    def dedicated(self, name=None, plan="production", team=None, version=OLD, hosts=None, **fields):
        """On a host of its own, unless `hosts` names some."""
        plan, team, number = Plan.objects.get(slug=plan), team or self.team(), next(self.numbers)
        fields = {"state": "ready", "fcv": version[:3], "topology": plan.topology} | fields
        deployment = Deployment.objects.create(team=team, version=version, **fields)
        hosts = [Host.objects.get_or_create(id=host, name=host)[0] for host in hosts or [f"host-{number}"]]
        for seat in range(len(plan.members)):
            host = hosts[seat % len(hosts)]
            deployment.members.create(number=seat, host=host, address=f"db{number}-{seat}.invalid:1")
        name = name or f"db-{number}"
        return Database.objects.create(team=team, name=name, namespace=name, plan=plan, deployment=deployment)

    def shared(self, teams, name=None):
        own = self.dedicated(name, "sandbox", shared.team(), is_shared=True)
        for team in teams:
            self.sandbox(own, team)
        return own

    def sandbox(self, own, team):
        about = {"name": f"sandbox-{next(self.numbers)}", "plan": own.plan, "deployment": own.deployment}
        return Database.objects.create(team=team, is_sandbox=True, **about)

    def sample(self, database, **of_the_last):
        members, series = list(database.deployment.members.all()), []
        for member in members:
            role = MemberRole.SECONDARY if member.number else MemberRole.PRIMARY
            fields = {"role": role} | (of_the_last if member == members[-1] else {})
            reading = MemberReading(member.address, timezone.now(), **fields)
            series.append(member_series(database.deployment_id, member.pk, reading))
        save_latest(series)
        return database

    def add_version(self, version, **fields):
        return Version.objects.create(version=version, sort_key=sort_key(version), **fields)

    def order(self, **order):
        order = {"version": NEW, "notice_hours": 0} | order
        self.campaign = requests.start(Requester(self.operator), **order)
        return self.campaign

    def start(self, **order):
        self.order(**order)
        return self.go()

    def tick(self, **time_passed):
        self.clock.shift(timedelta(**time_passed or {"seconds": 3}))
        while due := list(Campaign.objects.filter(due_at__lte=timezone.now())):
            for campaign in due:
                reconcile.tick(campaign.pk)
        self.campaign = Campaign.objects.order_by("created_at").last()
        return self.changing

    def go(self, **time_passed):
        """Lets the workers catch up, and returns the names of the databases that are then changing."""
        self.tick(**time_passed)
        delivery.send_due()
        self.tick()
        delivery.send_due()
        return self.changing

    @property
    def changes(self):
        return Operation.objects.unfinished().filter(kind="change_version").order_by("database__name")

    @property
    def changing(self):
        return list(self.changes.values_list("database__name", flat=True))

    def end(self, *names, state="succeeded"):
        """Of those databases, or of all."""
        for change in self.changes.filter(database__name__in=names or self.changing):
            reason = "" if state == "succeeded" else "A member did not come back."
            Operation.objects.filter(pk=change.pk).update(state=state, reason=reason)
            if state == "succeeded":
                Deployment.objects.filter(pk=change.deployment_id).update(version=change.params["version"])
        return self.go()

    def finish(self):
        """Returns what changed together, in order."""
        rounds = []
        while self.changing:
            rounds.append(self.changing)
            self.end()
        return rounds

    def target(self, database):
        return self.campaign.targets.get(database=database)


def owners_of(team):
    return list(team.memberships.filter(role="owner").order_by("pk").values_list("user__email", flat=True))


def mail_to(mailbox, team):
    return [message for message in mailbox.messages if owners_of(team)[0] in message["To"]]
