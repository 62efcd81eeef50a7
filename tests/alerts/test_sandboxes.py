from django.utils import timezone

from alerts.models import Alert, Delivery
from alerts.services import channels
from insights.latest import save_latest, size_series
from insights.readings import DatabaseSize
from provisioning.domain.sizes import GIGABYTE
from provisioning.models import Database, Deployment
from tests.support.alerts.scene import DOWN, open_alerts


def store(database, gigabytes):
    Database.objects.filter(pk=database.pk).update(stored_bytes=gigabytes * GIGABYTE)


def test_a_full_neighbour_alerts_only_its_own_team_and_clears_once_it_has_room(scene, sandboxes):
    store(sandboxes[1], 3.9)
    scene.run(80)
    assert open_alerts() == [("neighbour", "quota_full")]
    store(sandboxes[1], 0)
    scene.run(320)
    assert [alert.resolution for alert in Alert.objects.all()] == ["cleared"]


def test_a_sandboxs_own_lower_threshold_counts(scene, sandboxes, owner, api_as):
    store(sandboxes[0], 1)
    route = f"/api/v1/databases/{sandboxes[0].pk}/alert-rules/"
    assert api_as(owner).patch(f"{route}quota_full/", {"warning": 20}).status_code == 200
    assert api_as(owner).patch(f"{route}cpu/", {"warning": 1}).status_code == 404
    scene.run(80)
    assert open_alerts() == [("mine", "quota_full")]


def test_a_busy_shared_server_alerts_no_sandbox(scene, shared, sandboxes):
    scene.set(shared.deployment.members.get(), connections=99, connection_limit=100)
    scene.run(80)
    assert open_alerts() == [("shared", "connections")]


def test_a_shared_server_that_is_down_tells_each_team_and_pages_operators_once(
    scene, shared, sandboxes, operator, mailbox
):
    scene.mail("mine@example.com")
    channels.add(operator, None, "email", "fleet@example.com")
    scene.set(shared.deployment.members.get(), **DOWN)
    scene.run(30)
    channels.add(operator, None, "email", "late@example.com")
    assert open_alerts() == [(name, "member_down") for name in ("mine", "neighbour", "shared")]
    assert sorted(Delivery.objects.values_list("meter__label", "alert__database__name")) == [
        ("fleet@example.com", "shared"),
        ("late@example.com", "shared"),
        ("mine@example.com", "mine"),
    ]
    scene.clear()
    assert {alert.resolution for alert in Alert.objects.all()} == {"cleared"}


def test_a_shared_set_alerts_its_sandboxes_only_without_a_primary(scene, shared, sandboxes, operator):
    shared_set = scene.add_database("set", shared.team, [{}] * 3).deployment
    Deployment.objects.filter(pk=shared_set.pk).update(is_shared=True)
    Database.objects.filter(pk=sandboxes[0].pk).update(deployment=shared_set)
    *others, last = shared_set.members.all()
    scene.set(last, **DOWN)
    scene.run(60)
    assert open_alerts() == [("set", "member_down")]
    for member in others:
        scene.set(member, **DOWN)
    scene.run(60)
    assert ("mine", "member_down") in open_alerts()


def test_a_sandboxs_charts_hold_only_its_own_size(scene, shared, sandboxes, owner, api_as, browse_as):
    scene.sample()
    sizes = [DatabaseSize("mine", 1, 2, 3), DatabaseSize("neighbour", 4, 5, 6)]
    save_latest([size_series(shared.deployment_id, sizes, timezone.now())])
    report = api_as(owner).get(f"/api/v1/databases/{sandboxes[0].pk}/charts/").json()
    assert ([size["name"] for size in report["sizes"]], report["charts"]) == (["mine"], [])
    page = browse_as(owner).get(f"/databases/{sandboxes[0].pk}/charts/")
    assert page.status_code == 200
    assert "neighbour<" not in page.text
    assert "neighbour&quot;" not in page.text
