"""A prepared query answers as the ORM's own does, whoever asks and whenever."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import CharField, DateTimeField, UUIDField
from django.utils import timezone
from rest_framework import serializers

from alerts.models import Alert
from controlplane.accounts.models import ApiToken, Membership, Team
from controlplane.accounts.services.tokens import create_token
from controlplane.api.serializers import RowSerializer
from controlplane.prepared import prepared
from provisioning.models import Operation
from tests.support.rows.databases import make_database, make_operation


@prepared(CharField(), DateTimeField())
def teams_named(name, before):
    return Team.objects.filter(created_at__lt=before, name=name).exclude(name="never")


def test_each_call_has_its_own_arguments_and_sees_the_rows_of_now(db):
    names = ["a", "100% 'b' %s", "never"]
    first, second, _ = (Team.objects.create(name=name) for name in names)
    now = timezone.now()
    assert [teams_named(name, now) for name in names] == [[first], [second], []]
    assert teams_named("a", now - timedelta(hours=1)) == []
    first.delete()
    assert teams_named("a", now) == []


def test_related_rows_come_along(team, owner, django_assert_num_queries):
    operation = make_operation(make_database(team), requested_by=owner)
    step = operation.steps.create(name="one", title="One")
    rows = Operation.objects.select_related("requested_by").prefetch_related("steps")
    by_id = prepared(UUIDField())(lambda pk: rows.filter(pk=pk))
    for _ in range(2):
        with django_assert_num_queries(2):
            (found,) = by_id(operation.pk)
            assert (found.requested_by, list(found.steps.all())) == (owner, [step])
    assert found.created_at == operation.created_at


def test_a_query_that_can_match_nothing_has_no_rows(team):
    assert prepared()(Team.objects.none)() == []


@pytest.mark.django_db(transaction=True)
def test_threads_do_not_get_each_others_rows():
    teams = [Team.objects.create(name=f"team {number}") for number in range(4)]

    def ask(team):
        try:
            return {found for _ in range(50) for found in teams_named(team.name, timezone.now())}
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, teams)) == [{team} for team in teams]


def test_access_that_is_taken_away_ends_with_the_next_request(client, team, member):
    url = f"/api/v1/databases/{make_database(team).pk}/connection/"
    headers = {"Authorization": f"Bearer {create_token(member, 'ci')}"}
    own, statuses = Membership.objects.filter(user=member), []
    for change in (list, lambda: own.update(role="viewer"), own.delete, ApiToken.objects.all().delete):
        change()
        statuses.append(client.get(url, headers=headers).status_code)
    assert statuses == [200, 403, 404, 401]


def test_serializers_of_one_class_share_no_context(team):
    class Whose(RowSerializer):
        asker = serializers.SerializerMethodField()

        class Meta:
            model = Team
            fields = ["name", "asker"]

        def get_asker(self, _):
            return self.context["asker"]

    both = [Whose(team, context={"asker": name}) for name in ("ann", "bob")]
    assert [one.fields["asker"].parent for one in both] == both
    assert [one.data["asker"] for one in both] == ["ann", "bob"]


@pytest.mark.parametrize("route", ["databases/", "operations/", "alerts/"])
def test_a_prepared_first_page_is_each_callers_own_and_leads_to_the_next(
    api_as, team, viewer, outsider, operator, route
):
    own_team = Membership.objects.get(user=outsider).team
    for number in range(53):
        database = make_database(team if number else own_team, f"shop-{number}")
        make_operation(database)
        about = {"team": database.team, "database": database, "kind": "index_size", "severity": "warning"}
        Alert.objects.create(key=str(number), since=timezone.now(), **about)
    for user in (viewer, outsider, operator):
        api = api_as(user)
        # With a query string, the ORM writes the query as usual.
        whole = api.get(f"/api/v1/{route}?page_size=200").json()["results"]
        first = api.get(f"/api/v1/{route}").json()
        rest = api.get(first["next"]).json()["results"] if first["next"] else []
        assert first["results"] + rest == whole
        assert 0 < len(whole) < 10 if user is outsider else len(first["results"]) == 50 < len(whole)
