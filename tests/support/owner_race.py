"""Both owners of a team give it up at the same moment. Prints how many are left, for each of ten teams."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

from django.db import connection

from controlplane.accounts.models import Role
from controlplane.accounts.services import teams
from controlplane.accounts.services.users import ensure_user
from controlplane.refusals import Conflict
from controlplane.schema_state import ensure_migrated


def main():
    ensure_migrated()
    first, second = ensure_user("first@example.com"), ensure_user("second@example.com")
    start = Barrier(2, timeout=60)

    def attempt(change, *arguments):
        connection.ensure_connection()
        start.wait()
        with suppress(Conflict):
            change(*arguments)
        connection.close()

    for _ in range(10):
        team = teams.create_team(first, "Contested")
        team.memberships.create(user=second, role=Role.OWNER)
        with ThreadPoolExecutor(2) as pool:
            leaves = pool.submit(attempt, teams.remove_member, first, team, first.pk)
            steps_back = pool.submit(attempt, teams.change_role, second, team, second.pk, Role.VIEWER)
        leaves.result(), steps_back.result()
        print(team.memberships.filter(role=Role.OWNER).count())
