import time
from dataclasses import replace
from unittest.mock import Mock

import pytest
from django.conf import settings
from django.db import connection
from django.test.utils import CaptureQueriesContext

from controlplane.accounts.models import Event
from insights import tasks
from insights.latest import latest_readings
from insights.sampling.recorder import record
from insights.sampling.targets import Fleet
from provisioning.models import Deployment, Host, Member
from tests.support import past_samples
from tests.support.monitoring import make_database, make_operation

NOW = int(time.time())


def word_of(database, number=0, *, role="primary", version="8.0.23", moment=NOW, **said):
    member = database.deployment.members.get(number=number)
    target = next(target for target in Fleet(watched=True).targets() if target.member_id == member.id)
    return replace(past_samples.sample(member, moment, role, version=version), target=target, **said)


def stored(database, field):
    return Deployment.objects.values_list(field, flat=True).get(pk=database.deployment_id)


def test_a_members_row_follows_its_samples_and_never_goes_back(shop):
    def sighting():
        return Member.objects.values_list("role", "version", "seen_at").get(number=0)

    record([word_of(shop)])
    record([word_of(shop, moment=NOW + 10)])
    assert sighting() == ("primary", "8.0.23", past_samples.at(NOW + 10))
    record([word_of(shop, moment=NOW + 5), word_of(shop, role="secondary", moment=NOW + 6)])
    assert sighting() == ("primary", "8.0.23", past_samples.at(NOW + 10))
    record([word_of(shop, role="down", version="", moment=NOW + 20), word_of(shop, moment=NOW + 30)])
    assert sighting() == ("primary", "8.0.23", past_samples.at(NOW + 30))


def test_a_quiet_round_takes_the_same_few_queries_for_any_number_of_members(team):
    members = make_database(team, addresses=[f"db{n}:1" for n in range(40)]).deployment.members.all()
    record([past_samples.sample(member, NOW, "secondary") for member in members])
    with CaptureQueriesContext(connection) as queries:
        record([past_samples.sample(member, NOW + 10, "secondary") for member in members])
    assert len(queries) <= 6


def test_a_member_removed_during_the_round_costs_no_other_its_sample(shop):
    samples = [word_of(shop), word_of(shop, 1, role="secondary")]
    shop.deployment.members.filter(number=0).delete()
    record(samples)
    assert [m.role for m in latest_readings([shop.deployment_id])[shop.deployment_id].members] == [
        "secondary"
    ]


def test_a_deposed_primary_or_a_secondary_has_no_say(shop):
    record([word_of(shop, term=5, fcv="8.0")])
    record([word_of(shop, 1, term=4, fcv="7.0"), word_of(shop, role="secondary", term=6, fcv="7.0")])
    assert (stored(shop, "term"), stored(shop, "fcv")) == (5, "8.0")
    assert not Event.objects.exists()


def test_an_operation_at_work_knows_the_fcv_better(shop):
    operation = make_operation(shop, state="running")
    record([word_of(shop, fcv="7.0")])
    assert stored(shop, "fcv") == ""
    operation.delete()
    record([word_of(shop, fcv="7.0")])
    assert stored(shop, "fcv") == "7.0"


def test_a_watched_set_has_changed_version_once_every_member_has(team):
    watched = make_database(team, version="7.0.34")
    record([word_of(watched), word_of(watched, 1, role="secondary", version="7.0.34")])
    assert stored(watched, "version") == "7.0.34"
    for _ in range(2):
        record([word_of(watched), word_of(watched, 1, role="secondary")])
    assert stored(watched, "version") == "8.0.23"
    assert [event.message for event in Event.objects.all()] == ["The version changed from 7.0.34 to 8.0.23."]


@pytest.mark.parametrize("state", ["creating", "failed", "deleting", "deleted"])
def test_only_ready_deployments_are_sampled(team, host, state):
    make_database(team, host=host, state=state)
    assert Fleet(watched=True).targets() == []


def test_each_host_samples_its_own_members_and_one_of_them_the_watched(team, shop, monkeypatch):
    make_database(team, "far", ["far:1"], host=Host.objects.create(id="other", name="other"))
    make_database(team, "watched", ["watched:1"])
    sampler, send = Mock(), Mock()
    monkeypatch.setattr(tasks, "_sampler", lambda: sampler)
    monkeypatch.setattr(tasks.sample_host, "apply_async", send)

    tasks.sample_fleet()
    monkeypatch.setattr(settings, "HOST_ID", "other")
    tasks.sample_host()

    rounds = [{target.address for target in call.args[0]} for call in sampler.begin_round.call_args_list]
    assert rounds == [{"db1:27017", "db2:27017", "watched:1"}, {"far:1"}]
    assert [call.kwargs["queue"] for call in send.call_args_list] == ["sampling.other"]


def test_a_member_stays_too_stale_until_it_follows_another_again(shop):
    def after(moment, said):
        record([word_of(shop, 1, role="recovering", moment=NOW + moment, is_too_stale=said)])
        return list(Member.objects.filter(is_too_stale=True).values_list("number", flat=True))

    assert [after(0, None), after(1, True), after(2, None), after(3, False)] == [[], [1], [1], []]
