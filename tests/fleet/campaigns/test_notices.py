"""Against a real SMTP server."""

import pytest
from django.utils import timezone

from controlplane.accounts.models import Membership, User
from fleet.campaigns import controls, progress
from fleet.models import Notice
from fleet.notices import delivery
from tests.support.campaigns.scene import mail_to, owners_of


def retry(scene):
    controls.retry(scene.operator, scene.campaign.pk)
    return scene.go()


def unreached(scene):
    return [(n.team.name, n.kind, n.state) for n in progress.unreached(scene.campaign)]


def test_each_team_gets_one_notice_before_and_one_after(scene, mailbox):
    big, small = scene.team("Big", owners=2), scene.team("Small")
    Membership.objects.create(team=big, user=User.objects.create(email="member@example.com"), role="member")
    scene.dedicated("orders", "large", big), scene.dedicated("blog", "single", big)
    scene.shared([big, small, small])
    scene.dedicated("untouched", team=big, version="8.0.23")
    scene.start(message=" This mends\u200b CVE-2025-14847. ")
    assert len(mailbox.messages) == 2
    scene.finish()
    assert len(mailbox.messages) == 4
    before, after = mail_to(mailbox, big)
    assert before["To"] == ", ".join(owners_of(big))
    assert before["Subject"] == "Planned maintenance: 3 databases will change to MongoDB 8.0.23"
    assert "\nThis mends CVE-2025-14847." in before.get_content()
    assert "- orders, from 7.0.34" in before.get_content()
    assert "untouched" not in before.get_content()
    assert after["Subject"] == "Maintenance finished: 3 databases now on MongoDB 8.0.23"
    for message in mail_to(mailbox, small):
        assert message.get_content().count("- sandbox-") == 2
    record = Notice.objects.get(team=big, kind="before")
    assert (record.state, record.recipients, record.attempts) == ("sent", owners_of(big), 1)


def test_notices_are_never_metered(scene, mailbox):
    scene.dedicated()
    for version in ("8.0.23", "8.3.7"):
        scene.start(version=version, accept_irreversible=True)
        scene.finish()
    assert len(mailbox.messages) == 4


@pytest.mark.parametrize("emergency", [False, True])
def test_nothing_changes_until_the_notice_period_is_over(scene, mailbox, emergency):
    scene.dedicated("a")
    assert scene.start(notice_hours=48, emergency=emergency) == scene.go(hours=47.9) == []
    assert "not before Wednesday 2027-01-06 12:00 UTC" in mailbox.messages[0].get_content()
    assert scene.go(hours=0.2) == ["a"]


def test_a_database_whose_notice_failed_is_not_touched_until_a_retry_reaches_its_team(scene, refusals):
    bouncing = scene.dedicated("bouncing", team=scene.team("Gone"))
    scene.dedicated("ownerless", team=scene.team("Nobody", owners=0)), scene.dedicated("fine")
    refusals[owners_of(bouncing.team)[0]] = "550 No such user"
    scene.start(notice_hours=1)
    scene.go(hours=1)
    assert scene.finish() == [["fine"]]
    assert unreached(scene) == [("Gone", "before", "failed"), ("Nobody", "before", "failed")]
    assert "SMTP 550 No such user" in scene.target(bouncing).reason
    assert scene.campaign.reason == "Of 3 deployments, 1 succeeded and 2 blocked."
    refusals.clear()
    assert retry(scene) == scene.go(minutes=58) == []
    assert scene.go(minutes=3) == ["bouncing"]
    assert unreached(scene) == [("Nobody", "before", "failed")]


def test_one_owner_is_enough_and_the_record_names_the_other(scene, refusals):
    team = scene.dedicated("a", team=scene.team(owners=2)).team
    gone, there = owners_of(team)
    refusals[gone] = "550 No such user"
    assert scene.start() == ["a"]
    assert Notice.objects.get().recipients == [there]
    assert f"but not for {gone}: SMTP 550" in Notice.objects.get().answer


@pytest.mark.parametrize("reply", ["451 Try later", "554 5.7.1 <a@example.com>: Relay access denied"])
def test_a_passing_refusal_is_tried_again_and_holds_up_no_other_team(scene, refusals, reply):
    slow = scene.dedicated("slow", "large", scene.team("Slow"))
    scene.dedicated("other")
    refusals[owners_of(slow.team)[0]] = reply
    assert scene.start() == ["other"]
    assert unreached(scene) == [("Slow", "before", "retrying")]
    scene.end()
    refusals.clear()
    scene.go(seconds=40)
    assert scene.go(seconds=10) == ["slow"]
    assert Notice.objects.get(team=slow.team).attempts == 2


def test_a_mail_server_that_stays_down_ends_in_failed_notices(scene, mailbox):
    scene.dedicated(), scene.dedicated()
    mailbox.stop()
    scene.start()
    for _ in range(delivery.ATTEMPTS):
        assert scene.go(hours=1) == []
    assert set(Notice.objects.values_list("state", "attempts")) == {("failed", delivery.ATTEMPTS)}
    assert (scene.campaign.state, scene.campaign.counts["blocked"]) == ("failed", 2)


def test_an_emergency_waits_for_no_mail_and_announces_nothing_that_is_over(scene, mailbox):
    scene.dedicated("a", team=scene.team("Acme"))
    mailbox.stop()
    scene.order(emergency=True)
    assert scene.tick() == scene.go() == ["a"]
    scene.end()
    assert scene.campaign.state == "succeeded"
    assert unreached(scene) == [("Acme", "before", "failed"), ("Acme", "after", "retrying")]
    mailbox.start()
    retry(scene)
    assert [message["Subject"][:20] for message in mailbox.messages] == ["Maintenance finished"]
    assert scene.campaign.state == "succeeded"


def test_without_a_mail_server_nobody_counts_as_told(scene, settings, tmp_path):
    settings.EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"
    settings.EMAIL_FILE_PATH = tmp_path
    database = scene.dedicated(team=scene.team("Acme"))
    assert scene.start(notice_hours=24) == []
    assert unreached(scene) == [("Acme", "before", "failed")]
    assert "No mail server is set up" in scene.target(database).reason
    assert "Planned maintenance" in next(tmp_path.iterdir()).read_text()


def test_one_unreached_team_keeps_its_shared_deployment_as_it_is(scene, mailbox):
    neighbour = scene.team()
    blocked = scene.shared([scene.team("Nobody", owners=0), neighbour], "blocked")
    scene.shared([scene.team()], "free")
    scene.start()
    assert scene.finish() == [["free"]]
    assert "The notice to Nobody failed" in scene.target(blocked).reason
    after = mail_to(mailbox, neighbour)[1].get_content()
    assert "it was not changed, and runs 7.0.34" in after
    assert "Nobody" not in after
    assert scene.start(emergency=True) == ["blocked"]


def test_a_sandbox_that_arrives_later_is_told_before_its_server_restarts(scene, mailbox):
    own = scene.shared([scene.team()], "shared")
    scene.start(notice_hours=24)
    newcomer = scene.sandbox(own, scene.team()).team
    assert scene.tick(hours=25) == mail_to(mailbox, newcomer) == []
    assert scene.go() == ["shared"]
    assert "at any time from now" in mail_to(mailbox, newcomer)[0].get_content()


def test_the_team_hears_of_a_failure_of_the_retry_and_of_a_cancellation(scene, mailbox):
    first, second = scene.dedicated("a").team, scene.dedicated("b").team
    scene.start()
    scene.end(state="rolled_back")
    retry(scene)
    controls.cancel(scene.operator, scene.campaign.pk)
    scene.end()
    _, failed, mended = (message.get_content() for message in mail_to(mailbox, first))
    assert "a: the change did not succeed, and it runs 7.0.34" in failed
    assert "a: it now runs 8.0.23" in mended
    assert "b: the change was cancelled" in mail_to(mailbox, second)[1].get_content()


def test_a_cancellation_drops_what_has_not_gone_out(scene, mailbox):
    scene.dedicated()
    scene.order()
    scene.tick()
    controls.cancel(scene.operator, scene.campaign.pk)
    delivery.send_due()
    scene.go()
    assert (mailbox.messages, Notice.objects.get().state) == ([], "dropped")


def test_the_batch_of_a_worker_that_died_is_sent_once_its_lease_ends(scene, mailbox):
    scene.dedicated("a")
    scene.order()
    scene.tick()
    (held,) = delivery._take()
    assert scene.go() == mailbox.messages == []
    assert scene.go(seconds=delivery.LEASE_SECONDS) == ["a"]
    delivery._record(held, delivery.Receipt("It woke up late."))
    assert (len(mailbox.messages), Notice.objects.get().state) == (1, "sent")


@pytest.mark.parametrize("batch_seconds", [0, 600])
def test_many_batches_reach_every_team_once_and_emergencies_first(scene, mailbox, monkeypatch, batch_seconds):
    monkeypatch.setattr(delivery, "BATCH", 4)
    monkeypatch.setattr(delivery, "BATCH_SECONDS", batch_seconds)
    scene.shared([scene.team() for _ in range(9)])
    urgent = scene.dedicated().team
    scene.order(plans=["sandbox"])
    scene.tick()
    scene.start(plans=["production"], emergency=True)
    addressed = [message["To"] for message in mailbox.messages]
    assert len(addressed) == len(set(addressed)) == 10
    assert addressed[0] == owners_of(urgent)[0]


def test_customers_text_stays_in_the_body(scene, mailbox):
    team = scene.team("Zoë\r\nBcc: eve@example.com")
    User.objects.filter(memberships__team=team).update(email="zoe@bücher.example")
    scene.dedicated("{0} <b>", team=team)
    scene.start()
    scene.finish()
    assert [message["Bcc"] for message in mailbox.messages] == [None, None]
    assert all("- {0} <b>" in message.get_content() for message in mailbox.messages)


def test_a_retry_that_is_blocked_again_mails_no_neighbour_again(scene, mailbox, refusals):
    gone, neighbour = scene.team("Gone"), scene.team()
    own = scene.shared([gone, neighbour, scene.team(owners=0)], "shared")
    refusals[owners_of(gone)[0]] = "550 No such user"
    scene.start()
    for _ in range(2):
        assert retry(scene) == scene.go() == []
        assert scene.campaign.state == "failed"
    assert len(mail_to(mailbox, neighbour)) == 2
    assert scene.target(own).reason.endswith("550 No such user. Notices to 1 more team failed too.")
    refusals.clear()
    own.deployment.databases.filter(is_sandbox=True, team__memberships=None).update(deleted_at=timezone.now())
    assert retry(scene) == ["shared"]
    scene.end()
    subjects = [mail["Subject"].partition(":")[0] for mail in mail_to(mailbox, neighbour)]
    assert subjects == ["Planned maintenance", "Maintenance ended", "Maintenance finished"]


def test_a_pause_does_not_lengthen_the_notice_period(scene):
    scene.dedicated("a")
    scene.order(notice_hours=24)
    scene.tick()
    controls.pause(scene.operator, scene.campaign.pk)
    assert scene.go() == scene.go(hours=23) == []
    controls.resume(scene.operator, scene.campaign.pk)
    assert scene.go() == []
    assert scene.go(hours=1.1) == ["a"]


def test_a_notice_names_a_blocked_database_that_a_retry_could_change(scene, mailbox):
    team = scene.dedicated("a").team
    scene.dedicated("held", team=team, fcv="6.0")
    scene.start()
    (before,) = mailbox.messages
    assert before["Subject"] == "Planned maintenance: 1 database will change to MongoDB 8.0.23"
    assert "- held: it cannot be changed for now" in before.get_content()


def test_a_notice_that_an_emergency_has_outrun_promises_nothing(scene, mailbox):
    scene.dedicated("a")
    scene.order(emergency=True)
    assert scene.tick() == ["a"]
    scene.changes.update(state="rolled_back")
    scene.go()
    before, after = mailbox.messages
    assert "will" not in before["Subject"] + before.get_content()
    assert all("- a: the change did not succeed" in mail.get_content() for mail in (before, after))
