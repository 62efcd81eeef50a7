import pytest
from django.utils import timezone

from alerts.models import AlertChannel, Delivery, RuleSetting
from alerts.services import channels
from controlplane.accounts.models import Event, Membership, Role
from provisioning.models import Database
from tests.support.pagerduty import KEY, OTHER_KEY

API = "/api/v1"
EMAIL = {"kind": "email", "address": "oncall@example.com"}
ROUTES = [
    ("get", "alerts/{alert}/", None, 200),
    ("post", "alerts/{alert}/acknowledge/", None, 200),
    ("post", "alerts/{alert}/snooze/", {"minutes": 5}, 200),
    ("get", "alert-channels/{channel}/", None, 200),
    ("patch", "alert-channels/{channel}/", {"min_severity": "critical"}, 200),
    ("post", "alert-channels/{channel}/test/", None, 202),
    ("delete", "alert-channels/{channel}/", None, 204),
    ("get", "deliveries/{delivery}/", None, 200),
    ("get", "databases/{database}/alert-rules/", None, 200),
    ("get", "databases/{database}/alert-rules/cpu/", None, 200),
    ("patch", "databases/{database}/alert-rules/cpu/", {"enabled": False}, 200),
    ("delete", "databases/{database}/alert-rules/cpu/", None, 204),
]


@pytest.fixture
def api(api_as, owner, scene):
    return api_as(owner)


def results(client, route):
    return client.get(f"{API}/{route}").json()["results"]


def test_every_route_as_nobody_another_team_a_viewer_and_a_member(scene, api_as, member, viewer, outsider):
    ids = {"channel": scene.page().pk, "alert": scene.fire(deliver=False).pk, "database": scene.database.pk}
    clients = [api_as(user) for user in (None, outsider, viewer, member)]
    for method, route, body, success in ROUTES:
        url = f"{API}/" + route.format(delivery=Delivery.objects.first().pk, **ids)
        statuses = [getattr(client, method)(url, body).status_code for client in clients]
        assert statuses == [401, 404, 200 if method == "get" else 403, success], (method, route)


def test_a_member_finds_a_channel_of_the_team_by_its_whole_destination(
    api_as, team, member, viewer, outsider
):
    def find(user, destination, **more):
        wanted = {"kind": "pagerduty", "destination": destination} | more
        answer = api_as(user).post(f"{API}/alert-channels/find/", wanted).json()
        return answer.get("id") or answer["code"]

    channel = channels.add(member, team, "pagerduty", KEY)
    assert find(member, f" {KEY}\n") == str(channel.pk)
    assert find(member, OTHER_KEY[:-4] + KEY[-4:]) == find(outsider, KEY) == "unknown_channel"
    assert find(outsider, KEY, team=team.pk) == "not_found"
    assert find(viewer, KEY) == find(member, KEY, fleet=True) == "permission_denied"


@pytest.mark.parametrize("route", ["alerts/", "alert-channels/", "deliveries/"])
def test_lists_hold_only_ones_own(scene, api_as, viewer, outsider, operator, route):
    scene.page()
    scene.fire(deliver=False)
    assert [len(results(api_as(user), route)) for user in (viewer, outsider, operator)] == [1, 0, 1]
    assert api_as(None).get(f"{API}/{route}").status_code == 401


def test_lists_take_the_same_queries_however_long(scene, api, django_assert_max_num_queries):
    for number in range(5):
        scene.mail(f"oncall{number}@example.com")
        scene.end_operation("failed", database=scene.add_database(f"db{number}"))
    scene.tick(deliver=False)
    for route in ("alerts/", "alert-channels/", "deliveries/"):
        with django_assert_max_num_queries(5):
            assert len(results(api, route)) >= 5


def test_alerts_are_filtered_by_database_and_state(scene, api):
    other = scene.add_database("blog")
    scene.fire()
    scene.clear()
    scene.end_operation("failed", database=other)
    scene.tick()
    (resolved,) = results(api, f"alerts/?database={scene.database.pk}")
    assert (resolved["kind"], resolved["severity"], resolved["state"]) == (
        "member_down",
        "critical",
        "resolved",
    )
    assert [alert["title"] for alert in results(api, "alerts/?state=firing")] == ["Operation failed on blog"]
    for query in ("state=burning", "database=shop"):
        assert api.get(f"{API}/alerts/?{query}").status_code == 400
    assert api.get(f"{API}/alerts/shop/").status_code == 404


def test_acknowledging_twice_is_one_event_and_too_late_is_a_conflict(scene, api, owner):
    url = f"{API}/alerts/{scene.fire().pk}/acknowledge/"
    assert api.post(url, {"note": "x"}).json()["code"] == "unknown_field"
    for _ in range(2):
        shown = api.post(url).json()
        assert (shown["state"], shown["acknowledged_by"]) == ("acknowledged", owner.email)
    assert Event.objects.get(kind="alert.acknowledged").actor == owner
    scene.clear()
    assert (api.post(url).status_code, api.get(url.removesuffix("acknowledge/")).json()["state"]) == (
        409,
        "resolved",
    )


def test_a_snooze_has_limits(scene, api):
    url = f"{API}/alerts/{scene.fire().pk}/snooze/"
    assert api.post(url, {"minutes": 20}).json()["snoozed_until"] == "2031-03-04T10:00:16Z"
    for minutes in (-1, 10_081, 10**30, "soon", None):
        assert api.post(url, {"minutes": minutes}).status_code == 400
    assert api.post(url, {"minutes": 0}).json()["snoozed_until"] is None


def test_a_plain_channel_is_the_callers_teams_also_for_an_operator(api_as, owner, operator):
    for user in (owner, operator):
        response = api_as(user).post(
            f"{API}/alert-channels/", EMAIL | {"address": " Ops <OnCall@Example.com>, "}
        )
        shown = response.json()
        assert (response.status_code, shown["address"], shown["fleet"]) == (201, "oncall@example.com", False)
        assert shown["team"] == str(user.memberships.get().team_id)


def test_the_fleets_channels_and_deliveries_are_for_operators_only(scene, api, api_as, operator):
    assert api.post(f"{API}/alert-channels/", EMAIL | {"fleet": True}).status_code == 403
    shown = api_as(operator).post(f"{API}/alert-channels/", EMAIL | {"fleet": True}).json()
    assert (shown["team"], shown["fleet"]) == (None, True)
    scene.fire(deliver=False)
    assert results(api, "alert-channels/") == results(api, "deliveries/") == []
    assert api.delete(f"{API}/alert-channels/{shown['id']}/").status_code == 404
    assert len(results(api_as(operator), "deliveries/?state=pending")) == 1


def test_who_may_add_a_channel_to_which_team(api_as, viewer, outsider, team, other_team):
    url, for_team = f"{API}/alert-channels/", EMAIL | {"team": str(team.pk)}
    assert [api_as(user).post(url, for_team).status_code for user in (None, viewer, outsider)] == [
        401,
        403,
        404,
    ]
    Membership.objects.create(user=outsider, team=team, role=Role.MEMBER)
    assert api_as(outsider).post(url, EMAIL).json()["code"] == "team_required"
    assert api_as(outsider).post(url, for_team).status_code == 201


def test_a_routing_key_is_only_ever_shown_masked(scene, api):
    created = api.post(f"{API}/alert-channels/", {"kind": "pagerduty", "routing_key": KEY})
    assert created.json()["routing_key"] == "••••cdef"
    scene.fire(deliver=False)
    changed = api.patch(f"{API}/alert-channels/{created.json()['id']}/", {"routing_key": OTHER_KEY})
    assert changed.json()["routing_key"] == "••••9876"
    lists = [api.get(f"{API}/{route}") for route in ("alert-channels/", "deliveries/", "events/")]
    assert not any(
        key in response.text for key in (KEY, OTHER_KEY) for response in (created, changed, *lists)
    )


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"kind": "email"}, "required"),
        ({"kind": "email", "routing_key": KEY}, "wrong_destination"),
        ({"kind": "email", "address": "a@example.com\nBcc: b@example.com"}, "invalid_email"),
        ({"kind": "pagerduty", "routing_key": "short"}, "invalid_routing_key"),
        ({"kind": "pagerduty", "routing_key": "a" * 5000}, "max_length"),
        ({"kind": "pigeon"}, "invalid_choice"),
        (EMAIL | {"severity": "critical"}, "unknown_field"),
        ([], "invalid"),
    ],
)
def test_a_bad_channel_is_refused_with_its_cause(api_as, owner, body, code):
    response = api_as(owner).post(f"{API}/alert-channels/", body)
    assert (response.status_code, response.json()["code"]) == (400, code)
    assert not AlertChannel.objects.exists()


def test_one_destination_is_never_two_channels(scene, api):
    url = f"{API}/alert-channels/"
    assert api.post(url, EMAIL).json()["id"] == api.post(url, EMAIL).json()["id"]
    assert api.post(url, EMAIL | {"min_severity": "critical"}).json()["code"] == "channel_exists"
    second = scene.mail("second@example.com")
    scene.fire(deliver=False)
    assert api.patch(f"{url}{second.pk}/", {"address": EMAIL["address"]}).status_code == 409
    assert scene.log == [("trigger", "pending")] * 2


def test_a_team_has_at_most_twenty_channels(scene, api):
    for number in range(channels.MAX_CHANNELS):
        scene.mail(f"oncall{number}@example.com")
    assert api.post(f"{API}/alert-channels/", EMAIL).json()["code"] == "too_many_channels"


def test_tests_are_limited_for_the_team_whatever_the_channel(scene, api, mailbox):
    def send_test(number):
        return api.post(f"{API}/alert-channels/{scene.mail(f'to{number}@example.com').pk}/test/")

    assert [send_test(number).status_code for number in range(6)] == [202] * 5 + [429]
    scene.tick(600)
    assert len(mailbox.messages) == 5
    delivery = send_test(6).json()
    assert (delivery["state"], delivery["is_test"]) == ("pending", True)


def test_a_rule_is_tuned_piece_by_piece_and_reset(scene, api):
    rules = f"databases/{scene.database.pk}/alert-rules/"
    assert len(results(api, rules)) == 27
    api.patch(f"{API}/{rules}replication_lag/", {"warning": 30})
    shown = api.patch(f"{API}/{rules}replication_lag/", {"critical": None, "hold_seconds": 5}).json()
    assert (shown["warning"], shown["critical"], shown["hold_seconds"], shown["is_default"]) == (
        30,
        None,
        5,
        False,
    )
    assert Event.objects.filter(kind="alert_rule.changed", database_id=scene.database.pk).count() == 2
    api.delete(f"{API}/{rules}replication_lag/")
    assert not RuleSetting.objects.exists()
    assert "member_down" in api.get(f"{API}/{rules}channel_failing/").json()["detail"]
    Database.objects.update(deleted_at=timezone.now())
    assert api.get(f"{API}/{rules}").status_code == 404


@pytest.mark.parametrize(
    ("kind", "body", "words"),
    [
        ("replication_lag", {"critical": 60}, "must be above the warning one (60 seconds)"),
        ("oplog_window", {"critical": 48}, "must be below"),
        ("disk_full", {"critical": 101}, "at most 100%"),
        ("disk_full", {"warning": 0}, "above 0"),
        ("disk_full", {"warning": "NaN"}, ""),
        ("cpu", {"warning": None}, "at least one threshold"),
        ("cpu", {"severity": "critical"}, "from its warning and critical thresholds"),
        ("member_down", {"warning": 2}, "no thresholds"),
        ("member_down", {"clear_seconds": 10**12}, "one day"),
        ("operation_failed", {"hold_seconds": 5}, "fires at once"),
        ("cpu", {"enable": False}, "Unknown field"),
    ],
)
def test_a_tuning_that_makes_no_sense_is_refused(scene, api, kind, body, words):
    response = api.patch(f"{API}/databases/{scene.database.pk}/alert-rules/{kind}/", body)
    assert response.status_code == 400
    assert words in response.json()["detail"]
    assert not RuleSetting.objects.exists()
