import codecs
import csv
import io
import re
import uuid

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from controlplane.accounts.models import Event
from fleet.campaigns import reports
from fleet.models import Campaign
from provisioning.domain.observation import MemberRole
from provisioning.models import Database, Plan, Version
from tests.support.campaigns.scene import NEW, OLD, owners_of
from tests.support.rows.pages import hidden_fields, words

CAMPAIGNS = "/api/v1/campaigns/"
LIMITS = {"canaries": 1, "max_concurrent": 8, "max_per_host": 2, "max_failures": 2}
ROUTES = ["", "targets/", "notices/", "unreached/", "report/"]
PAGES = ["", "notices/", "notices/?state=unreached", "limits/", "report/"]
VERBS = ["pause/", "resume/", "cancel/", "retry/"]


@pytest.fixture
def browser(scene, browse_as):
    return browse_as(scene.operator)


def preview(api, **order):
    response = api.post(CAMPAIGNS, {"version": NEW, "dry_run": True} | order)
    assert response.status_code == 200, response.text
    return response.json()


def names(api, **order):
    return sorted(target["name"] for target in preview(api, **order)["targets"])


def test_a_campaign_is_started_followed_and_steered(scene, api):
    scene.dedicated("a"), scene.dedicated("b", team=scene.team("Nobody", owners=0))
    started = api.post(CAMPAIGNS, {"version": "8.0", "from_versions": [OLD], "notice_hours": 0})
    assert (started.status_code, started.json()["state"]) == (201, "queued")
    route = started["Location"]
    scene.go()
    shown = api.get(route).json()
    assert (shown["state"], shown["counts"]["running"], shown["notices"]["before"]["sent"]) == (
        "running",
        1,
        1,
    )
    assert [notice["team_name"] for notice in shown["unreached"]] == ["Nobody"]
    assert api.get(f"{route}unreached/").json()["results"] == shown["unreached"]
    (running,) = api.get(f"{route}targets/?state=running").json()["results"]
    assert running["operation"] == str(scene.changes.get().pk)
    assert api.patch(route, {"max_per_host": 5}).json()["max_per_host"] == 5
    assert api.patch(route, {"version": "8.3.7"}).status_code == 400
    assert api.post(f"{route}resume/").json()["code"] == "cannot_resume"
    states = [api.post(f"{route}{verb}/").json()["state"] for verb in ("pause", "retry", "resume", "cancel")]
    assert states == ["paused", "paused", "running", "cancelled"]
    assert Event.objects.filter(kind__startswith="campaign.", actor=scene.operator).count() == 6
    assert api.get(f"{CAMPAIGNS}{uuid.uuid4()}/targets/").status_code == 404
    assert api.get(f"{CAMPAIGNS}nonsense/").status_code == 404


def test_the_same_key_starts_one_campaign(api):
    def post(version):
        return api.post(CAMPAIGNS, {"version": version}, headers={"Idempotency-Key": "once"}).json()

    assert post(NEW)["id"] == post(NEW)["id"]
    assert post("8.3.7")["code"] == "idempotency_key_reused"
    assert Campaign.objects.get().notice_hours == 24


@pytest.mark.parametrize(
    ("order", "code"),
    [
        ({"version": "8.0.99"}, "unknown_version"),
        ({"from_versions": ["7.0.43"]}, "unknown_version"),
        ({"from_versions": []}, "empty"),
        ({"from_versions": [NEW]}, "same_version"),
        ({"plans": ["gold"]}, "unknown_plan"),
        ({"hosts": ["nowhere"]}, "unknown_host"),
        ({"hosts": [", ;"]}, "unknown_host"),
        ({"plans": ["large, gold"]}, "unknown_plan"),
        ({"from_versions": [","]}, "unknown_version"),
        ({"notice_hours": -1}, "invalid_notice_hours"),
        ({"notice_hours": 1e300}, "invalid_notice_hours"),
        ({"max_concurrent": 0}, "min_value"),
        ({"dryrun": True}, "unknown_field"),
    ],
)
def test_a_bad_order_is_refused_with_its_cause(operator, api_as, order, code):
    response = api_as(operator).post(CAMPAIGNS, {"version": NEW} | order)
    assert (response.status_code, response.json()["code"]) == (400, code)
    assert not Campaign.objects.exists()


def test_deployments_are_chosen_by_version_plan_and_host(scene, api):
    scene.add_version("8.0.9"), scene.add_version("8.0.30")
    scene.dedicated("seven", hosts=["Alpha", "Beta"]), scene.dedicated("large", "large", hosts=["Beta"])
    scene.dedicated("older", version="8.0.9"), scene.dedicated("newer", version="8.0.30")
    scene.dedicated("watched", managed=False), scene.dedicated("broken", state="failed")
    Database.objects.filter(pk=scene.dedicated("scratch").pk).update(is_scratch=True)
    assert names(api) == ["large", "older", "seven"]
    assert names(api, from_versions=[" v7.0.34 "]) == ["large", "seven"]
    assert names(api, from_versions=["8.0"]) == ["older"]
    assert names(api, from_versions=["8.0.30"]) == ["newer"]
    assert names(api, plans=[' "Large"']) == ["large"]
    assert names(api, hosts=["alpha"]) == ["seven"]
    assert names(api, hosts=["beta"], plans=["production"]) == ["seven"]
    assert not Campaign.objects.exists()


@pytest.mark.parametrize(
    ("field", "typed"),
    [
        *(
            ("hosts", typed)
            for typed in ["alpha beta", "Alpha;beta;", "alpha\r\nbeta\r\n", '"alpha", "beta"']
        ),
        ("hosts", "rack\u00a01, beta"),
        *(("from_versions", typed) for typed in ["7.0.34, 6.0", "v7.0.34 6.0.x", "MongoDB 7.0\tMongoDB 6.0"]),
        ("plans", "Large; the usual"),
    ],
)
def test_a_list_is_taken_as_it_is_pasted(scene, api, field, typed):
    Plan.objects.filter(slug="production").update(name="The usual")
    scene.dedicated("a", "large", hosts=["alpha", "rack 1"])
    scene.dedicated("b", version="6.0.16", hosts=["beta"])
    scene.add_version("8.0.9"), scene.dedicated("c", "single", version="8.0.9")
    assert names(api, **{field: [typed]}) == ["a", "b"]


def test_a_long_order_is_previewed_and_edited_at_a_short_address(scene, browser):
    scene.dedicated()
    order = LIMITS | {"version": NEW, "preview": 1}
    first, second = (browser.post("/campaigns/new/", order | {"message": m * 2000}).url for m in "\u8106x")
    assert len(first) < 100
    assert "\u8106" * 2000 in words(browser.get(first))
    assert "x" * 2000 in browser.get(f"{second}&edit=1").text
    assert not Campaign.objects.exists()


def test_the_preview_says_who_would_fail_and_why(scene, api):
    team = scene.team()
    scene.sample(scene.dedicated("stale", team=team))
    scene.clock.shift(3600)
    for name, trouble in {
        "well": {},
        "down": {"role": MemberRole.DOWN},
        "behind": {"lag": 90},
        "full": {"disk_total": 10**9, "disk_used": 10**9 - 1},
    }.items():
        scene.sample(scene.dedicated(name, team=team), **trouble)
    scene.dedicated("held", team=team, fcv="6.0")
    scene.sample(scene.shared([team, scene.team(owners=0), scene.team()], "shared"))
    assert preview(api, plans=["sandbox"], emergency=True)["verdicts"]["ready"] == 1
    shown = preview(api)
    assert {row["name"]: (row["verdict"], row["check"]) for row in shown["targets"]} == {
        "well": ("ready", ""),
        "shared": ("would_fail", "notice"),
        "stale": ("unknown", ""),
        "down": ("would_fail", "health"),
        "behind": ("would_fail", "lag"),
        "full": ("would_fail", "disk"),
        "held": ("blocked", "path"),
    }
    assert all(row["reason"] for row in shown["targets"] if row["verdict"] != "ready")
    assert [shown[name] for name in ("deployments", "databases", "teams", "teams_without_owner")] == [
        7,
        9,
        3,
        1,
    ]
    assert [wave["databases"] for wave in shown["waves"]] == [1, 4, 3]
    assert "1 team has no active owner" in shown["warnings"][0]
    assert "For 1 deployment the change cannot be undone" in shown["warnings"][1]


def test_a_plan_is_not_taken_to_a_channel_that_it_does_not_allow(scene, api):
    scene.add_version("8.0.30", channel="experimental")
    Plan.objects.filter(slug="large").update(channels=["stable"])
    Plan.objects.filter(slug="single").update(channels=["stable", "experimental"])
    scene.dedicated("large", "large"), scene.dedicated("single", "single")
    assert preview(api, version="8.0.30")["verdicts"]["blocked"] == 1
    scene.start(version="8.0.30")
    assert scene.finish() == [["single"]]


def test_only_operators_come_near_a_campaign(scene, api_as, browse_as, owner):
    api, browser, pk = api_as(owner), browse_as(owner), scene.order().pk
    answers = [api.get(CAMPAIGNS), api.post(CAMPAIGNS, {"version": NEW, "dry_run": True})]
    answers += [api.patch(f"{CAMPAIGNS}{pk}/"), browser.get("/campaigns/"), browser.post("/campaigns/new/")]
    answers += [api.get(f"{CAMPAIGNS}{pk}/{route}") for route in ROUTES]
    answers += [api.post(f"{CAMPAIGNS}{pk}/{verb}") for verb in VERBS]
    answers += [browser.get(f"/campaigns/{pk}/{page}") for page in PAGES]
    answers += [browser.post(f"/campaigns/{pk}/{verb}") for verb in VERBS]
    assert {answer.status_code for answer in answers} == {403}


def test_the_report_has_every_database_and_keeps_text_as_text(scene, api, browser, monkeypatch):
    monkeypatch.setattr(reports, "ROWS_AT_ONCE", 2)
    team = scene.team('=HYPERLINK("http://example.com","x")')
    scene.dedicated("+1, ü", team=team), scene.shared([team, scene.team()], "shared")
    scene.start()
    scene.finish()
    response = api.get(f"{CAMPAIGNS}{scene.campaign.pk}/report/", headers={"Accept": "text/csv"})
    rows = list(csv.DictReader(io.StringIO(b"".join(response.streaming_content).decode())))
    assert (rows[0]["team"], rows[0]["database"]) == (f"'{team.name}", "'+1, ü")
    assert rows[0]["notice_before_recipients"] == owners_of(team)[0]
    assert {(row["state"], row["to_version"]) for row in rows} == {("succeeded", NEW)}
    assert sorted(row["notice_after_state"] for row in rows) == ["sent", "sent", "sent"]
    downloaded = browser.get(f"/campaigns/{scene.campaign.pk}/report/").getvalue()
    assert downloaded.startswith(codecs.BOM_UTF8 + b'"team"')


def test_no_page_or_route_asks_more_of_a_larger_fleet(scene, api, browser):
    def queries():
        for _ in range(2):
            scene.dedicated(), scene.shared([scene.team(), scene.team(owners=0)])
        scene.start()
        pk, counts = scene.campaign.pk, []
        asks = [(api.get, CAMPAIGNS), *((api.get, f"{CAMPAIGNS}{pk}/{route}") for route in ROUTES)]
        asks += [(browser.get, "/campaigns/"), *((browser.get, f"/campaigns/{pk}/{page}") for page in PAGES)]
        asks += [(lambda _: preview(api), ""), (lambda _: api.post(CAMPAIGNS, {"version": NEW}), "")]
        for ask, address in asks:
            with CaptureQueriesContext(connection) as made:
                answer = ask(address)
            assert not address or answer.status_code == 200, address
            counts.append(len(made))
            if getattr(answer, "streaming", False):
                answer.getvalue()  # A download keeps its turn until it has been read.
        return counts

    few = queries()
    assert queries() == few
    assert max(few) <= 20


def test_the_pages_lead_from_a_withdrawn_version_through_a_preview_to_the_end(scene, browser):
    scene.dedicated("<i>a</i>", hosts=["near"])
    scene.dedicated("b", team=scene.team("<u>Nobody</u>", owners=0), hosts=["next"])
    browser.post(f"/versions/{OLD}/", {"channel": "withdrawn"})
    versions = browser.get("/versions/")
    assert "7.0.34 is withdrawn, and 2 deployments still run it" in words(versions)
    form = browser.get(re.search(r'href="([^"]+)">Move them', versions.text)[1]).context["form"]
    assert form.initial == {"from_versions": [OLD], "version": NEW}
    assert OLD not in dict(form.fields["version"].widget.choices)

    order = form.initial | LIMITS | {"notice_hours": 0, "preview": 1}

    def previewed(**typed):
        return browser.post("/campaigns/new/", order | typed, follow=True)

    assert "is not a length of time" in words(previewed(notice_hours=-3))
    assert "lasts from 0 to" in words(previewed(notice_hours="1 year"))
    assert "There is no host “far”" in words(previewed(hosts="far"))
    shown = previewed(hosts="near, NEXT,")
    assert "Teams 2 Databases 2" in words(shown, "affected")
    assert not Campaign.objects.exists()
    fields = hidden_fields(shown, "/campaigns/new/")
    (page,) = {browser.post("/campaigns/new/", fields).url for _ in range(2)}
    assert (Campaign.objects.get().emergency, Campaign.objects.get().accept_irreversible) == (False, False)
    assert Campaign.objects.get().hosts == ["near", "next"]
    assert "The deployments are being selected" in words(browser.get(page))

    scene.go()
    assert "data-poll" in browser.get(page).text
    assert "<i>a</i> Canary" in words(browser.get(page))
    assert "<u>Nobody</u> (before the change) The team has no active owner." in words(
        browser.get(page), "notices"
    )
    assert "Paused by operator@example.com" in words(browser.post(f"{page}pause/", follow=True))
    browser.post(f"{page}limits/", LIMITS | {"max_per_host": 7})
    assert "and 7 per host" in words(browser.post(f"{page}resume/", follow=True))
    scene.finish()
    assert "data-poll" not in browser.get(page).text
    assert "it has ended (failed)" in words(browser.post(f"{page}cancel/", follow=True))
    assert "1 succeeded1 blocked" in words(browser.get("/campaigns/"))


def test_a_withdrawn_version_is_no_target(api):
    Version.objects.filter(version="8.3.7").update(channel="withdrawn")
    assert api.post(CAMPAIGNS, {"version": "8.3.7"}).json()["code"] == "version_withdrawn"


def test_a_customers_option_that_the_target_does_not_allow_is_foreseen(scene, api):
    scene.dedicated("plain"), scene.dedicated("tuned", options={"chosen_live": {"setParameter.retired": 1}})
    blocked = [row for row in preview(api)["targets"] if row["verdict"] == "blocked"]
    assert [row["name"] for row in blocked] == ["tuned"]
    assert "sets setParameter.retired" in blocked[0]["reason"]


@pytest.mark.parametrize(("channel", "suggested"), [("stable", "8.3.7"), ("withdrawn", NEW)])
def test_an_older_patch_is_suggested_only_away_from_a_withdrawn_one(scene, browser, channel, suggested):
    scene.add_version("8.0.30", channel=channel)
    assert browser.get("/campaigns/new/?from=8.0.30").context["form"].initial["version"] == suggested
    assert browser.get("/campaigns/new/?from=%00").context["form"].initial == {}


def test_the_preview_warns_of_another_campaign_and_of_the_default_version(scene, api):
    scene.dedicated(), scene.dedicated(plan="large")
    Version.objects.update(is_default=False)
    assert preview(api)["warnings"] == []
    Version.objects.filter(version=OLD).update(is_default=True)
    scene.start(plans=["large"], notice_hours=1)
    assert preview(api)["warnings"] == [
        "New databases still get 7.0.34, and those created after the campaign starts are not included.",
        "1 deployment is already in a campaign. Their teams would be told again.",
    ]
