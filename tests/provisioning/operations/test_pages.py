from datetime import timedelta

import pytest
from django.utils import timezone

from provisioning.rolling.rules.impact import Watch, impact
from tests.support.rows.pages import make_operation, url, words

POLL = {"HX-Request": "true"}


@pytest.mark.parametrize(
    ("fields", "shown", "buttons"),
    [
        ({"state": "queued"}, "Queued The operation starts in a moment", ["pause", "cancel"]),
        ({"reason": "Waiting: db1 is catching up"}, "Waiting: db1 is catching up", ["pause", "cancel"]),
        ({"pause_requested": True}, "Pausing The change pauses once", ["resume", "cancel"]),
        ({"state": "paused", "pause_requested": True}, "Paused No member is touched", ["resume", "cancel"]),
        ({"cancel_requested": True}, "Rolling back", []),
        ({"memory": {"is_rolling_back": True, "is_ending": True}}, "Rolling back", []),
        ({"kind": "create"}, "Running", []),
        ({"state": "rolled_back", "reason": "db1 did not start."}, "Rolled back db1 did not start.", []),
    ],
)
def test_each_state_has_its_words_and_its_buttons(
    fields, shown, buttons, browse_as, member, viewer, database
):
    operation = make_operation(database, **fields)

    def offered(page):
        return [verb for verb in ("pause", "resume", "cancel") if url(verb, operation) in page.text]

    page = browse_as(member).get(url("operation", operation))
    assert shown in words(page, "operation")
    assert offered(page) == buttons
    assert (f'hx-get="{url("operation", operation)}"' in page.text) != operation.is_finished
    assert offered(browse_as(viewer).get(url("operation", operation))) == []


def test_a_refusal_to_steer_is_shown_and_no_poll_uses_it_up(browse_as, member, database):
    operation, client = make_operation(database, state="succeeded"), browse_as(member)
    client.post(url("cancel", operation))
    assert "Cannot cancel" not in client.get(url("operation", operation), headers=POLL).text
    assert "Cannot cancel this operation: it has ended" in words(client.get(url("operation", operation)))


def test_the_timeline_has_durations_and_marks_what_failed(browse_as, viewer, database):
    operation, now = make_operation(database), timezone.now()
    for title, state, seconds in (
        ("Check", "done", 0.25),
        ("Restart", "failed", 12.34),
        ("Wait", "done", 600),
    ):
        operation.steps.create(
            title=title, state=state, started_at=now - timedelta(seconds=seconds), finished_at=now
        )
    shown = words(browse_as(viewer).get(url("operation", operation)), "timeline")
    assert shown == "Timeline Check (done) 250 ms Restart Failed 12.3 s Wait (done) 10 min"


@pytest.mark.parametrize(
    ("report", "shown"),
    [
        (
            impact([Watch(0, 10, 900, 0.083, 0, [])], 0, 10, 1, {"db1": 2.5}),
            ["gap 83 ms Errors 0 Elections 1 Time not measured None", "900 test writes", "db1 2.5 s"],
        ),
        (
            impact([Watch(0, 10, 9, 1.5, 2, ["NotPrimary"])], 0, 40, 0, {}),
            ["gap 1.5 s Errors 2 Elections 0", "For 30.0 s no test writes were made", "NotPrimary"],
        ),
        (impact([], 0, 5, None, {}), ["gap Not measured Errors Not measured Elections Not measured"]),
        (None, ["Not measured."]),
    ],
)
def test_the_impact_tells_zero_from_not_measured(report, shown, browse_as, viewer, database):
    operation = make_operation(database, state="succeeded", impact=report)
    text = words(browse_as(viewer).get(url("operation", operation)), "impact")
    assert [part for part in shown if part in text] == shown
