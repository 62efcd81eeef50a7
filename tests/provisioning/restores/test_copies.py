"""Clones and rehearsals."""

import pytest

from tests.support import specimens
from tests.support.backups import back_up, backups_of, made_by, work_left
from tests.support.rolls import Following
from tests.support.waiting import until

pytestmark = pytest.mark.real
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("old", "new", "plan"),
    [
        ("8.0.23", "7.0.34", "single"),
        pytest.param("7.0.34", "7.0.34", "production", marks=slow),
        pytest.param("6.0.16", "8.3.7", "production", marks=slow),
    ],
)
def test_a_clone_arrives_whole_on_another_plan_or_version(host, old, new, plan):
    hosted = host(old, plan="single")
    specimens.fill(hosted.uri)
    with made_by(hosted, "clone", plan=plan, version=new) as clone:
        assert specimens.describe(clone.uri) == specimens.describe(hosted.uri)
        assert set(clone.versions) == {new}


def deployments_in(stack):
    return sorted(path.name for path in stack.home.glob("members/*"))


@slow
def test_a_rehearsal_changes_only_a_copy_reports_its_time_and_leaves_nothing(host, stack):
    hosted = host(members=[{}, {"hidden": True, "secondaryDelaySecs": 600}])
    before = deployments_in(stack)
    rehearsal = Following(hosted, hosted.post("rehearse", version="8.0"))
    rehearsal.until_waiting("on the copy")
    assert [
        row["id"] for row in stack.api.get("databases/").json()["results"] if "rehearsal" in row["name"]
    ] == []
    operation = rehearsal.end()
    result = operation["result"]
    assert (operation["state"], result["state"]) == ("succeeded", "succeeded"), operation["reason"]
    assert result["seconds"] > 0
    assert len(result["impact"]["members"]) == 2
    assert [server.versions_started for server in hosted.servers] == [["7.0.34"]] * 2
    assert [backup["occasion"] for backup in backups_of(hosted)] == ["before_copy"]
    until(lambda: (deployments_in(stack), work_left(stack)) == (before, []))


@slow
def test_a_rehearsal_is_cleared_away_when_it_is_cancelled_or_its_database_deleted(host, stack):
    before, hosted = deployments_in(stack), host(plan="single")
    back_up(hosted)
    for end in (lambda rehearsal: rehearsal.ask("cancel"), lambda _: hosted.delete()):
        rehearsal = Following(hosted, hosted.post("rehearse", version="8.0"))
        rehearsal.until_waiting("on the copy: Start MongoDB on the backup")
        end(rehearsal)
        assert rehearsal.end()["state"] == "cancelled"
    until(lambda: deployments_in(stack) == before)
