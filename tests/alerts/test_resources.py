from datetime import timedelta

import pytest
from django.utils import timezone

from alerts.meters import SENT_TO_OPERATORS
from alerts.models import Alert
from provisioning.models import Database, Deployment, Member
from tests.support.alerts.scene import open_alerts


def opened(kind):
    return list(Alert.objects.open().filter(kind=kind).values_list("severity", "summary"))


def change_first_member(**fields):
    Member.objects.filter(number=0).update(**fields)


@pytest.mark.parametrize(("files", "severities"), [(7999, []), (8000, ["warning"]), (10_000, ["critical"])])
def test_collections_alert_by_the_members_own_limit(scene, files, severities):
    change_first_member(files=files, file_limit=10_000)
    scene.run(20)
    assert [severity for severity, _ in opened("collections")] == severities
    assert all(
        f"{files:,} collections and indexes, and can hold 10,000" in s for _, s in opened("collections")
    )


def test_a_kill_alerts_at_once_and_clears_by_itself(scene):
    change_first_member(killed_at=timezone.now())
    scene.run(20)
    [(severity, summary)] = opened("member_crashed")
    assert (severity, "ran out of memory" in summary) == ("critical", True)
    change_first_member(killed_at=timezone.now() - timedelta(minutes=11))
    scene.run(90)
    assert not opened("member_crashed")


@pytest.mark.parametrize(("restarts", "count"), [(1, 0), (2, 1)])
def test_a_second_crash_in_a_row_alerts_with_its_cause(scene, restarts, count):
    change_first_member(restarts=restarts, restarted_at=timezone.now(), last_error="Fatal assertion 50853")
    scene.run(20)
    assert ["Fatal assertion 50853" in summary for _, summary in opened("member_crashed")] == [True] * count


def test_memory_is_measured_against_twice_the_plan(scene):
    Deployment.objects.update(memory_mb=2048)
    change_first_member(files=12_000)
    scene.set(Member.objects.get(number=0), resident_memory=2400 * 2**20)
    scene.run(90)
    assert not opened("memory")
    scene.set(Member.objects.get(number=0), resident_memory=2500 * 2**20)
    scene.run(90)
    [(severity, summary)] = opened("memory")
    assert severity == "warning"
    assert (
        "2,500 MB of its limit of 4,096 MB, with 12,000 collections and indexes (about 1,200 MB)" in summary
    )


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"restriction": "collections"}, "100 collections"), ({"stop": "connections"}, "maxPoolSize")],
)
def test_a_stopped_sandbox_alerts_and_its_neighbour_does_not(scene, sandboxes, fields, words):
    time = "stopped_at" if "stop" in fields else "restricted_at"
    Database.objects.filter(pk=sandboxes[0].pk).update(**fields, **{time: timezone.now()})
    scene.run(20)
    assert open_alerts() == [("mine", "limit_reached")]
    assert words in opened("limit_reached")[0][1]
    assert Alert.objects.filter(SENT_TO_OPERATORS).count() == 1
