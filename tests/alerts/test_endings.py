"""The endings of operations, on the channels that take them."""

import pytest

from alerts.models import Meter
from tests.support.alerts.pages import words
from tests.support.alerts.scene import HOUR
from tests.support.pagerduty import KEY, Answer


def endings(receiver):
    return [kind for kind in receiver.types if kind.startswith("operation.")]


def test_each_ending_is_sent_once_and_in_order(scene, receiver, add_channel, owner):
    secret = add_channel(operation_endings=True, min_severity="critical")["signing_secret"]
    states = ["succeeded", "succeeded", "rolled_back", "cancelled", "failed"]
    for state in states:
        operation = scene.end_operation(state, reason="Why.", requested_by=owner)
        scene.tick(1, deliver=False)
    scene.run(30)
    assert endings(receiver) == [f"operation.{state}" for state in states]
    data = receiver.requests[-1].verified(secret)["data"]
    assert (data["id"], data["reason"], data["requested_by"]) == (str(operation.pk), "Why.", owner.email)
    assert data["url"].endswith(f"/operations/{operation.pk}/")
    assert set(Meter.objects.filter(alert=None).values_list("destination", flat=True)) == {""}


def test_a_channel_takes_none_unless_it_asks(scene, receiver, add_channel):
    add_channel()
    scene.end_operation("succeeded")
    scene.tick()
    assert receiver.requests == []


def test_another_teams_go_only_to_the_fleet(scene, receiver, add_channel, other_team, operator):
    add_channel(operation_endings=True)
    add_channel(by=operator, fleet=True, operation_endings=True, url=f"{receiver.origin}/fleet")
    scene.end_operation("succeeded", database=scene.add_database("theirs", other_team))
    scene.tick()
    assert [request.path for request in receiver.requests] == ["/fleet"]


def test_a_scheduled_backup_is_told_only_if_it_fails(scene, receiver, add_channel, owner):
    add_channel(operation_endings=True)
    for state, by in (("succeeded", None), ("failed", None), ("succeeded", owner)):
        scene.end_operation(state, "backup", requested_by=by)
        scene.tick()
    assert endings(receiver) == ["operation.failed", "operation.succeeded"]


@pytest.mark.parametrize("change", [None, {"operation_endings": False}, "url"])
def test_a_waiting_ending_is_dropped_with_its_channel(change, scene, receiver, add_channel, api_as, owner):
    route = f"/api/v1/alert-channels/{add_channel(operation_endings=True)['id']}/"
    scene.end_operation("succeeded")
    change = {"url": f"{receiver.origin}/new"} if change == "url" else change
    api_as(owner).patch(route, change, format="json") if change else api_as(owner).delete(route)
    scene.tick()
    assert (receiver.requests, scene.log) == ([], [("trigger", "metered")])


def test_an_ending_is_retried_for_twelve_hours(scene, receiver, add_channel):
    add_channel(operation_endings=True)
    receiver.standing_answer = Answer(500)
    scene.end_operation("succeeded")
    scene.run(11 * HOUR, step=HOUR)
    assert scene.log == [("trigger", "pending")]
    scene.tick(HOUR)
    assert scene.log == [("trigger", "failed")]


def test_the_log_names_the_operation_and_endings_use_up_no_tests(
    scene, add_channel, api_as, browse_as, owner
):
    channel = add_channel("slack", operation_endings=True)
    operation = [scene.end_operation("succeeded") for _ in range(6)][-1]
    scene.tick()
    query = {"operation": operation.pk, "database": scene.database.pk}
    (row,) = api_as(owner).get("/api/v1/deliveries/", query).json()["results"]
    assert (row["state"], row["is_test"], row["operation"]) == ("sent", False, str(operation.pk))
    assert "Change version to 8.3.7 (succeeded) Sent Slack" in words(
        browse_as(owner).get("/alerts/deliveries/")
    )
    assert api_as(owner).post(f"/api/v1/alert-channels/{channel['id']}/test/").status_code == 202


def test_email_takes_endings(scene, mailbox):
    scene.mail(operation_endings=True)
    scene.end_operation("succeeded", reason="No write failed.")
    scene.tick()
    (mail,) = mailbox.messages
    body = mail.get_content()
    assert mail["Subject"] == "[Succeeded] Change version to 8.3.7: No write failed."
    assert ("Database: shop" in body, "12 hours" in body, "Runbook" in body) == (
        True,
        False,
        False,
    )


def test_pagerduty_takes_none(scene, api_as, owner):
    body = {"kind": "pagerduty", "routing_key": KEY, "operation_endings": True}
    assert "endings_would_page" in api_as(owner).post("/api/v1/alert-channels/", body, format="json").text
