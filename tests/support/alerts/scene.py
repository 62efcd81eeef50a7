"""Databases that exist only as rows and samples, evaluated and delivered in the test's own process."""

from datetime import timedelta

from django.utils import timezone

from alerts import conditions, delivery, meters, operations
from alerts.models import Alert, Delivery
from alerts.rules.audiences import Audience
from alerts.rules.catalogue import RULES
from alerts.services import channels, tuning
from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from insights.latest import member_series, save_latest
from insights.readings import MemberReading, SampleError
from provisioning.domain.observation import MemberRole
from provisioning.models import Database, Deployment, Member, Operation, Plan
from tests.support.pagerduty import KEY

DOWN = {"role": "down", "trouble": SampleError.NO_ANSWER}
HOUR = 3600


class Scene:
    def __init__(self, user, team, clock=None):
        self.user, self.team, self.clock = user, team, clock
        # Member -> what its samples say.
        self.states = {}
        self.has_operations = False
        self.database = self.add_database("shop")
        self.members = list(self.states)
        self.primary, self.secondary, self.third = self.members

    def add_database(self, name, team=None, layout=({}, {}, {}), topology="replica_set"):
        team = team or self.team
        deployment = Deployment.objects.create(team=team, topology=topology, state="ready", version="8.0.23")
        for number, config in enumerate(layout):
            address = f"db{len(self.states)}.example.com:27017"
            member = Member.objects.create(
                deployment=deployment, number=number, address=address, config=config
            )
            self.heal(member)
        plan, _ = Plan.objects.get_or_create(
            {"members": [], "topology": "replica_set"}, slug="alerting", memory_mb=1024, storage_gb=4
        )
        deployment.memory_mb = plan.memory_mb
        deployment.save()
        return Database.objects.create(
            team=team, name=name, namespace="app", plan=plan, deployment=deployment
        )

    def set(self, member, **fields):
        self.states[member] |= fields

    def heal(self, *members):
        for member in members or list(self.states):
            self.states[member] = {"role": "secondary", "lag": 0} if member.number else {"role": "primary"}

    def sample(self, *only, at=None):
        at = at or timezone.now()
        readings = {
            member: MemberReading(member.address, at, **state | {"role": MemberRole(state["role"])})
            for member, state in self.states.items()
            if member in only or not only
        }
        save_latest([member_series(m.deployment_id, m.pk, reading) for m, reading in readings.items()])

    def evaluate(self):
        conditions.evaluate()
        meters.review_ended_suppressions()
        if self.has_operations:
            operations.report_failures()
            operations.resolve_due()

    def deliver(self):
        due = Delivery.objects.filter(due_at__lte=timezone.now())
        for kind in sorted(set(due.values_list("channel__kind", flat=True))):
            delivery.send_due(kind)

    def tick(self, seconds=10, *, sample=True, deliver=True):
        self.clock.shift(timedelta(seconds=seconds))
        if sample:
            self.sample()
        self.evaluate()
        if deliver:
            self.deliver()

    def run(self, seconds, step=10, **options):
        for _ in range(seconds // step):
            self.tick(step, **options)

    def fire(self, **options):
        """A secondary stays down for just long enough. Gives the alert as its team has it."""
        self.set(self.secondary, **DOWN)
        self.tick(1, **options)
        self.tick(15, **options)
        return Alert.objects.open().of(Audience.TEAM).get(kind="member_down", subject=self.secondary.address)

    def clear(self, **options):
        self.heal()
        self.tick(1, **options)
        self.tick(45, **options)

    def tune(self, kind, **changes):
        """As an operator, and so for the team and the fleet alike."""
        operator, _ = User.objects.get_or_create(email="tuner@example.com", is_operator=True)
        tuning.tune(operator, self.database, RULES[kind], changes)

    def page(self, key=KEY, **settings):
        return channels.add(self.user, self.team, "pagerduty", key, **settings)

    def mail(self, address="oncall@example.com", **settings):
        return channels.add(self.user, self.team, "email", address, **settings)

    def end_operation(self, state, kind="change_version", reason="", database=None, **fields):
        database, self.has_operations = database or self.database, True
        operation = Operation.objects.create(
            team=database.team,
            database=database,
            deployment=database.deployment,
            kind=kind,
            title="Change version to 8.3.7",
            state=state,
            reason=reason,
            due_at=None,
            finished_at=timezone.now(),
            **{"params": {"version": "8.3.7", "from": "8.0.23", "accept_irreversible": False}} | fields,
        )
        record_event(operation, f"operation.{state}", "It ended.")
        return operation

    @property
    def open(self):
        return sorted(Alert.objects.open().values_list("kind", "severity"))

    @property
    def log(self):
        """Rows made at one instant of the standing clock are in the order of their actions."""
        rows = Delivery.objects.values_list("created_at", "action", "state")
        order = ["trigger", "acknowledge", "resolve"]
        return [row[1:] for row in sorted(rows, key=lambda row: (row[0], order.index(row[1])))]


def open_alerts():
    return sorted(Alert.objects.open().values_list("database__name", "kind"))
