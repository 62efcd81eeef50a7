"""Which deployments `recover` takes up, on rows alone."""

from types import SimpleNamespace

import pytest
from django.utils import timezone

from changeover_cli import from_store
from changeover_cli.restoring import Choices
from controlplane import backup_key
from controlplane.refusals import Refusal
from provisioning.models import Host, Operation
from provisioning.recovery import services
from tests.support.rows.databases import make_database, make_operation
from tests.support.rows.hosts import make_control

# Reserved for documentation, so no machine has it. The check only tries to listen on it.
FOREIGN = "192.0.2.1"


def with_lost_members(team, name, count):
    database = make_database(team, name)
    database.deployment.members.filter(number__gte=count).update(should_run=True)
    return database


def test_only_a_set_without_a_majority_is_recovered_and_only_once(team):
    _, hurt, lost = (with_lost_members(team, f"lost-{count}", count) for count in (0, 1, 2))
    assert {each: services.can_serve(each) for each in services.damaged()} == {hurt: True, lost: False}
    backup, drill = make_operation(lost, "backup"), make_operation(lost, "drill", is_aside=True)
    recovery = services.recover(lost)
    assert services.recover(lost) == recovery
    assert set(Operation.objects.unfinished()) == {recovery, drill}
    assert "being recovered" in Operation.objects.get(pk=backup.pk).reason


def test_a_recovery_that_failed_after_it_started_members_is_taken_up_again(team):
    database = with_lost_members(team, "shop", 0)
    make_operation(database, "recover", state="failed").steps.create(name="start", title="Start MongoDB")
    assert list(services.damaged()) == [database]
    assert not services.can_serve(database)
    assert services.recover(database).params == {"resumes": True}


@pytest.mark.django_db
def test_a_machine_without_the_old_address_has_to_be_given_its_own():
    make_control(address=FOREIGN)
    with pytest.raises(Refusal, match=f"had the address {FOREIGN}.*add --address"):
        services.take_address(None)
    services.take_address("127.0.0.2")
    services.take_address("127.0.0.3")
    assert Host.objects.get().address == "127.0.0.2"


@pytest.mark.parametrize("reports", [True, False])
def test_a_control_plane_that_still_reports_to_this_sql_stops_a_recovery(db, monkeypatch, reports):
    Host.objects.create(pk="other", name="other", seen_at=timezone.now())

    def meanwhile(seconds):
        if reports:
            Host.objects.update(seen_at=timezone.now())

    monkeypatch.setattr(from_store, "time", SimpleNamespace(sleep=meanwhile))
    with pytest.raises(Refusal) as raised:
        from_store.restore_if_lost(Choices(backup_key.generate()), None, print)
    assert (raised.value.code == "still_running") == reports
