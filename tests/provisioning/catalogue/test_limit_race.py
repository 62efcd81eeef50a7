import pytest

from tests.support.stack import Stack

pytestmark = [pytest.mark.real, pytest.mark.slow]

RACE = """
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from django.conf import settings
from django.db import connection, transaction
from controlplane.accounts.models import Team
from controlplane.refusals import Conflict
from provisioning.models import Host
from provisioning.databases import services as databases
Host.objects.create(pk=settings.HOST_ID, name="here")
start = Barrier(6, timeout=60)
def attempt(team, number):
    connection.ensure_connection()
    start.wait()
    try:
        with transaction.atomic():
            databases.new_database(team, f"db{number}", "single", "8.0.23")
    except Conflict as refusal:
        assert refusal.code == "database_limit", refusal
    finally:
        connection.close()
for _ in range(5):
    team = Team.objects.create(name="Contested", database_limit=2)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(attempt, [team] * 6, range(6)))
    print(team.databases.count())
"""


def test_of_simultaneous_creations_no_more_than_the_limit_succeed():
    with Stack(autostart=False, versions=None) as stack:
        stack.manage("migrate")
        assert stack.manage("shell", "-v0", "-c", f"exec({RACE!r}, {{}})").split() == ["2"] * 5


PLAN_RACE = """
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from django.conf import settings
from django.db import transaction
from controlplane.accounts.models import Team, User
from provisioning.models import Host
from provisioning.catalogue import plan_edits
from provisioning.databases import services as databases
Host.objects.create(pk=settings.HOST_ID, name="here")
team = Team.objects.create(name="Team")
operator = User.objects.create(email="operator@example.com", is_operator=True)
def order(slug, is_ordered):
    with transaction.atomic():
        databases.new_database(team, slug, slug, "8.0.23")
        is_ordered.set()
        time.sleep(1)
edits = {
    "deleted": plan_edits.delete_plan,
    "changed": lambda *plan: plan_edits.edit_plan(*plan, topology="replica_set"),
}
for slug, edit in edits.items():
    plan_edits.add_plan(operator, slug, name=slug, topology="standalone", memory_mb=512, storage_gb=1)
    with ThreadPoolExecutor() as pool:
        ordering = pool.submit(order, slug, is_ordered := Event())
        assert is_ordered.wait(60)
        print(pool.submit(edit, operator, slug).exception().code, ordering.result())
"""


def test_a_plan_is_not_deleted_or_remade_under_its_first_order():
    """SQLite's transactions take turns anyway, so this one is for `scripts/test slow postgresql`."""
    with Stack(autostart=False, versions=None) as stack:
        stack.manage("migrate")
        said = stack.manage("shell", "-v0", "-c", f"exec({PLAN_RACE!r}, {{}})")
        assert said.splitlines() == ["plan_in_use None"] * 2
