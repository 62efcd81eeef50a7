from datetime import timedelta

from django.utils import timezone

from alerts.models import Alert
from alerts.services import channels
from insights.models import Churn
from provisioning.models import Host, Member


def test_a_silent_host_pages_operators_alone_and_resolves_when_it_reports(scene, operator, mailbox, api_as):
    scene.mail("team@example.com")
    channels.add(operator, None, "email", "fleet@example.com")
    Host.objects.create(id="far", name="far-1", seen_at=timezone.now())
    scene.run(50)
    assert scene.open == []
    scene.run(90)
    assert scene.open == [("host_silent", "critical")]
    assert "far-1 has not reported since" in Alert.objects.get().summary
    assert [message["To"] for message in mailbox.messages] == ["fleet@example.com"]
    assert api_as(scene.user).get("/api/v1/alerts/").json()["results"] == []
    for _ in range(6):
        Host.objects.update(seen_at=timezone.now())
        scene.tick()
    assert Alert.objects.get().resolution == "cleared"


def test_churn_alerts_for_each_application_until_it_has_stopped(scene):
    for subject in ("mailer (PyMongo)", "a/b (nodejs)"):
        found = {"subject": subject, "sentence": f"{subject} churns.", "logins_per_minute": 90}
        Churn.objects.create(
            database=scene.database, member=scene.primary, measured_at=timezone.now(), **found
        )
    scene.tick()
    assert sorted(Alert.objects.open().values_list("team", "summary")) == [
        (scene.team.pk, "a/b (nodejs) churns."),
        (scene.team.pk, "mailer (PyMongo) churns."),
    ]
    Churn.objects.all().delete()
    scene.run(240, step=20)
    assert len(scene.open) == 2
    scene.run(100, step=20)
    assert {alert.resolution for alert in Alert.objects.all()} == {"cleared"}


def test_a_certificate_near_its_end_alerts_operators_until_members_show_another(scene, api_as):
    host, pem = Host.objects.create(id="far", name="far-1"), {"name": "10.0.0.5", "is_own": False}

    def install(days):
        now = timezone.now()
        return host.certificates.create(activated_at=now, expires_at=now + timedelta(days=days), **pem)

    Member.objects.update(should_run=True, certificate=install(22))
    scene.tick()
    assert scene.open == []
    for days, severity in ((20, "warning"), (6, "critical")):
        Member.objects.update(certificate=install(days))
        scene.tick()
        assert scene.open == [("certificate_expiring", severity)]
    assert "The certificate of far-1 expires at" in Alert.objects.open().get().summary
    assert api_as(scene.user).get("/api/v1/alerts/").json()["results"] == []
    lasting = install(90)
    scene.tick()
    assert scene.open == [("certificate_expiring", "critical")]
    Member.objects.update(certificate=lasting)
    scene.run(30)
    assert scene.open == []
