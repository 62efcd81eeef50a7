"""Finalize cannot be undone, so it never overtakes a change and no change overtakes it."""

import pytest

from controlplane.refusals import Conflict
from provisioning.engine.runner import advance
from provisioning.models import Deployment, Operation
from provisioning.rolling import previews
from provisioning.rolling import services as rolling
from provisioning.runtime.operations import Requester
from tests.support.rows.databases import make_database, make_host, make_operation

NOBODY = Requester(None)


@pytest.fixture
def deployment(team):
    """On 8.0 and not final. Behind a backup, a request asks no member."""
    database = make_database(team)
    Deployment.objects.update(version="8.0.23", previous_version="7.0.34")
    make_operation(database, "backup")
    return Deployment.objects.get()


def refusal_of(request, *arguments, **fields):
    with pytest.raises(Conflict) as refused:
        request(*arguments, **fields)
    return refused.value.code


def between_check_and_lock(monkeypatch, act):
    monkeypatch.setattr(rolling, "_refuse_what_cannot_work", lambda *_: act())


def test_a_change_that_is_queued_between_the_check_and_the_lock_stops_it(deployment, monkeypatch):
    between_check_and_lock(monkeypatch, lambda: rolling.queue_change(deployment, "8.3.7", True))
    assert refusal_of(rolling.finalize_version, NOBODY, deployment) == "change_in_progress"


def test_a_change_that_ends_between_the_check_and_the_lock_stops_it(deployment, monkeypatch):
    between_check_and_lock(monkeypatch, lambda: Deployment.objects.update(version="8.3.7"))
    assert refusal_of(rolling.finalize_version, NOBODY, deployment) == "concurrent_request"


@pytest.mark.parametrize("series", ["", "8.0", " v8.0.23 "])
def test_it_names_its_series(deployment, series):
    assert rolling.finalize_version(NOBODY, deployment, series=series).params["series"] == "8.0"


@pytest.mark.parametrize("series", ["7.0", "8.3", "8", "8.01", "latest"])
def test_another_series_is_refused(deployment, series):
    assert refusal_of(rolling.finalize_version, NOBODY, deployment, series=series) == "other_series"


def test_it_touches_nothing_if_the_series_differs_when_it_starts(deployment, settings):
    settings.HOME.create()
    Operation.objects.all().delete()
    operation = make_operation(deployment.database, "finalize_version", params={"series": "7.0"})
    advance(operation.pk, ["operations", make_host().queue])
    operation.refresh_from_db()
    assert (operation.state, operation.was_refused) == ("failed", True)
    assert operation.reason == "Cannot finalize 7.0: the database runs 8.0.23. No member was touched."


def test_going_back_is_refused_at_once_while_it_runs(deployment):
    rolling.finalize_version(NOBODY, deployment)
    assert refusal_of(rolling.change_version, NOBODY, deployment, "7.0.34") == "finalize_in_progress"
    assert refusal_of(rolling.queue_change, deployment, "7.0.34", False) == "finalize_in_progress"
    assert refusal_of(previews.preview_change, deployment, "7.0.34") == "finalize_in_progress"


def test_going_back_is_refused_if_it_is_queued_between_the_check_and_the_lock(deployment, monkeypatch):
    between_check_and_lock(monkeypatch, lambda: make_operation(deployment.database, "finalize_version"))
    assert refusal_of(rolling.change_version, NOBODY, deployment, "7.0.34") == "finalize_in_progress"


@pytest.mark.real
@pytest.mark.slow
def test_a_final_refusal_is_not_retried_and_gives_the_servers_reason(host):
    hosted = host("8.0.23", plan="single", options={"setParameter.enableTestCommands": True})
    assert hosted.change("8.3.7")["state"] == "succeeded"
    # Only once, so a retry would succeed.
    refusal = {"configureFailPoint": "failUpgradeValidationDueToIncompatibleFeature", "mode": {"times": 1}}
    hosted.primary.ask(refusal)
    operation = hosted.run("finalize-version", backup=False)
    assert (operation["state"], hosted.primary.fcv, hosted.deployment["fcv"]) == ("failed", "8.0", "8.0")
    assert "failure via fail point (CannotUpgrade)" in operation["reason"]
    assert (hosted.run("finalize-version", backup=False)["state"], hosted.primary.fcv) == ("succeeded", "8.3")
