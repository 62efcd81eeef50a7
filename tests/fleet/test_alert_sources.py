from fleet.models import Campaign


def test_a_campaign_alerts_while_it_is_halted_and_not_while_an_operator_has_paused_it(scene):
    Campaign.objects.create(version="8.0.23", from_versions=[], notice_hours=0, state="paused")
    scene.tick()
    assert scene.open == []
    Campaign.objects.update(halted=True, reason="Its canary failed.")
    scene.tick()
    assert scene.open == [("campaign_halted", "critical")]
    Campaign.objects.update(halted=False, state="running")
    scene.run(20)
    assert scene.open == []
