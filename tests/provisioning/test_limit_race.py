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
from provisioning.services import databases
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
