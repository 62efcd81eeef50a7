"""Asking for a rehearsal, through the API and the page."""

from uuid import uuid4

import msgspec
import pytest

from controlplane.accounts.models import Event
from insights.rehearsal.rules.comparison import Facts, Trial
from insights.rehearsal.rules.report import Replay, report
from insights.rehearsal.rules.sample import Sample
from provisioning.engine.memory import Memory
from provisioning.models import Database, Operation
from tests.support.rows.pages import make_database, make_operation, url, words

pytestmark = pytest.mark.usefixtures("host")


@pytest.fixture
def database(team):
    return make_database(team)


@pytest.fixture
def ask(api_as, member, database):
    route = f"/api/v1/deployments/{database.deployment_id}/rehearse/"
    return lambda **body: api_as(member).post(route, {"version": "8.0.23"} | body)


def steps():
    return [task.step for task in Memory.of(Operation.objects.get(kind="rehearse")).frames[0].tasks]


def test_nothing_is_recorded_unless_it_is_asked_for(ask):
    assert ask().json()["params"] == {"version": "8.0.23", "from": "7.0.34"}
    assert steps() == ["rehearsal_restore", "rehearsal_change", "rehearsal_tidy"]


def test_consent_is_audited_and_every_step_forgets_if_it_fails(ask, member):
    assert ask(record_reads=True).json()["params"]["record_seconds"] == 60
    assert Event.objects.get(kind="rehearsal.consented").actor == member
    assert Database.objects.get(is_scratch=True).expiry_paused_at
    # Stored with unfinished operations.
    names = "restore record replay_before change replay_after forget tidy"
    assert steps() == [f"rehearsal_{name}" for name in names.split()]
    for task in Memory.of(Operation.objects.get(kind="rehearse")).frames[0].tasks[:-2]:
        assert [undo.step for undo in task.undo] == ["rehearsal_forget", "rehearsal_tidy"]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"record_seconds": 30}, "only with consent"),
        ({"record_reads": "perhaps"}, "record_reads"),
        ({"record_reads": True, "record_seconds": 0}, "record_seconds"),
        ({"record_reads": True, "record_seconds": 3601}, "record_seconds"),
        ({"version": "7.0.34"}, "already runs"),
    ],
)
def test_a_bad_request_starts_nothing(ask, body, said):
    answer = ask(**body)
    assert (answer.status_code, said in answer.text, Operation.objects.count()) == (400, True, 0)


def test_an_operator_cannot_consent_for_the_teams_on_a_shared_deployment(api_as, operator, team):
    route = f"/api/v1/deployments/{make_database(team, is_shared=True).deployment_id}/rehearse/"
    answer = api_as(operator).post(route, {"version": "8.0.23", "record_reads": True})
    assert (answer.status_code, "many teams" in answer.text) == (409, True)


@pytest.mark.parametrize("ticked", [{}, {"record_reads": "on"}])
def test_the_plans_button_leads_to_a_form_whose_box_is_not_ticked(browse_as, member, database, ticked):
    browser = browse_as(member)
    page = browser.get(url("rehearse", database), {"version": "8.0.23"})
    assert "with their values" in words(page)
    assert ("checked" in page.text, Operation.objects.count()) == (False, 0)
    browser.post(url("rehearse", database), {"version": "8.0.23", "record_seconds": "20"} | ticked)
    assert Operation.objects.get(kind="rehearse").params.get("record_seconds") == (20 if ticked else None)


def test_a_post_that_names_only_the_version_records_nothing(browse_as, member, database):
    browse_as(member).post(url("rehearse", database), {"version": "8.0.23"})
    assert steps() == ["rehearsal_restore", "rehearsal_change", "rehearsal_tidy"]


def test_the_form_shows_a_refusal(browse_as, member, database):
    page = browse_as(member).post(url("rehearse", database), {"version": "7.0.34", "record_seconds": "20"})
    assert "already runs 7.0.34" in words(page)


def test_the_report_shows_shapes_as_text(browse_as, member, database):
    sample = Sample()
    sample.add({"op": "query", "command": {"find": "orders", "filter": {"<b>": "ann-4711"}}})
    replay = Replay(sample.reads[0], False, [Trial(Facts(documents=3))], [Trial(Facts("BadValue"))])
    result = {"operation": str(uuid4()), "reads": msgspec.to_builtins(report(sample, [replay], 60, []))}
    operation = make_operation(database, "rehearse", "succeeded", result=result)
    html = browse_as(member).get(url("operation", operation)).text
    for shown in ("1 of 1 query shape differs", "orders.find({ &lt;b&gt;: ? })", "Now fails", "BadValue"):
        assert shown in html
    assert "ann-4711" not in html
