"""Every page in the URL patterns, wide and narrow, light and dark, when empty, full and failing.

The slow tests leave a picture of each in their `tmp_path`.
"""

import re

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from django.contrib.admindocs.views import extract_views_from_urlpatterns, simplify_regex
from django.urls import get_resolver

from controlplane.home import Home
from insights.as_customer import page_clients
from provisioning.runtime import members
from tests.support.browser import DESKTOP, PHONE, scrolls_sideways
from tests.support.logs import ME
from tests.support.page_scenes import Empty, Failing, Full
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod

pytestmark = [pytest.mark.real, pytest.mark.django_db(transaction=True)]

ROUTES = {
    simplify_regex(regex): name
    for _, regex, _, name in extract_views_from_urlpatterns(get_resolver().url_patterns)
    if not simplify_regex(regex).startswith(("/api/", "/heroku/resources"))
}
# They answer a GET with a file, a part of a page or a redirect.
NOT_PAGES = {
    *("healthz", "bell", "authorities", "download", "download_log", "newer_log_lines", "campaign_report"),
    *("account_set_password", "account_reset_password_from_key_done", "check_releases"),
    *("pause", "resume", "cancel", "approve", "finalize", "restart", "step_down", "delete", "change_plan"),
    *("maintenance", "autoscaling", "hide_index", "unhide_index", "drop_index", "clear_slow_operations"),
    *("profiler", "back_up", "backup_policy", "drill", "prepare_download", "delete_backup", "change_tls"),
    *("shard_collection", "add_shard", "start_balancer", "stop_balancer", "allow_list", "heroku_sign_on"),
    *("rotate_password", "retire_password", "remove_user", "end_source_watch", "heading", "resume_expiry"),
    *("rotate_channel_secret", "pagerduty_event", "pause_database", "resume_database", "lifetime"),
    *("mfa_deactivate_totp", "mfa_remove_webauthn"),
    *("mfa_generate_recovery_codes", "mfa_download_recovery_codes"),
    # These need a second factor or a provider, and test_ways_in.py opens them.
    *("mfa_authenticate", "mfa_reauthenticate", "mfa_reauthenticate_webauthn", "mfa_view_recovery_codes"),
    *("oidc_login", "oidc_callback"),
}
SUBJECTS = {"shards": "cluster", "sandboxes": "shared", "reconnect": "watched"}
QUERIES = {
    "change_version": ["version=8.3.7"],
    "rehearse": ["version=8.3.7"],
    "console": ["", "collection=orders", "collection=orders&filter={user:1}&explain=1"],
    "document": ["collection=orders&id=1"],
    "insert_document": ["collection=orders"],
    "add_member": ["kind=data"],
    "overview": ["", "list=operations"],
}
SAMPLE = {Empty: {"databases"}, Full: {"charts", "runbook"}, Failing: {"operation", "open"}}
AXE = """async (only) => (await axe.run({resultTypes: ["violations"], ...only})).violations
    .filter(found => ["serious", "critical"].includes(found.impact))
    .map(found => `${found.id}: ${found.nodes.slice(0, 3).map(node => node.html.slice(0, 150))}`)"""
# Only colours differ in the dark, so the other rules need no second run.
CONTRAST = {"runOnly": ["color-contrast", "link-in-text-block"]}
# Otherwise axe would measure a colour in the middle of its transition.
SETTLE = (
    "document.getAnimations().filter(each => each instanceof CSSTransition).forEach(each => each.finish())"
)
BLANK_FORM = "main form[method=post]:not([action]):has(input[required])"


@pytest.fixture
def stage(shipped, owner, team, settings, tmp_path, monkeypatch, heroku, mailbox):
    """`stage(Full, servers)`, for an operator."""
    settings.HOME = Home(tmp_path / "home")
    settings.HOME.create()
    settings.OPEN_SIGNUP = True
    monkeypatch.setattr(members, "member_user", lambda: ME)
    # There are no workers to tell or to ask.
    monkeypatch.setattr("provisioning.engine.dispatch.send", lambda *_, **__: None)
    monkeypatch.setattr("provisioning.tls.services._clients_on_host", lambda *_: [])
    owner.is_operator = True
    owner.save()
    return lambda state, servers: state(owner, team, servers)


@pytest.fixture(scope="module")
def replica_set():
    with PlainSet(shared_mongod("8.0.23"), auth=True) as servers:
        yield servers
        page_clients.close_idle()


def address_of(route, scene):
    """None if the scene has no such row."""
    name = ROUTES[route]
    route = route.replace("<uidb36>-<key>", "1-expired").replace("alerts/<slug:kind>", "alerts/cpu")
    if first := re.search(r"([\w-]+)/(<[^>]+>)", route):
        if (row := getattr(scene, SUBJECTS.get(name, first[1].replace("-", "_")))) is None:
            return None
        route = route.replace(first[2], str(row), 1)
    return route.replace("<int:number>", "0").replace("<namespace>", "billing")


def pages_of(scene, client, names=None):
    """Those without an id come first, so that an empty installation's are seen before it has a row."""
    for route, name in sorted(ROUTES.items(), key=lambda item: ("<" in item[0], item[0])):
        if name in NOT_PAGES or (names and name not in names) or not takes_get(route, client):
            continue
        if address := address_of(route, scene):
            for number, query in enumerate(QUERIES.get(name, [""])):
                label = re.sub(r"<[^>]+>", "id", route).strip("/").replace("/", "-") + "+" * number
                yield label or "home", f"{address}?{query}".rstrip("?")


def takes_get(route, client):
    any_row = re.sub(r"<[^>]+>", "1", re.sub(r"<uuid:\w+>", "00000000-0000-0000-0000-000000000000", route))
    return "GET" in client.options(any_row).get("Allow", "GET")


def is_for_visitors(address):
    return bool(re.match(r"/(invitations|accounts/(login|signup|inactive|password/reset))/", address))


def faults_of(page, picture=None):
    # Without pictures, as in the default tier, the dark scheme is checked at one width only.
    views = [(DESKTOP, "dark"), (DESKTOP, "light"), (PHONE, "light"), *[(PHONE, "dark")] * bool(picture)]
    for size, scheme in views:
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        page.evaluate(SETTLE)
        if scheme == "dark":
            found = page.evaluate(AXE, CONTRAST)
        else:
            found = page.evaluate(AXE) + ["It scrolls sideways."] * scrolls_sideways(page)
        yield from (f"{page.url}, {scheme}, at {size['width']} px: {fault}" for fault in found)
        if picture:
            page.screenshot(path=f"{picture}.{size['width']}.{scheme}.png", full_page=True)
    page.set_viewport_size(DESKTOP)


@pytest.fixture
def look(page, live_server, browse_as, settings):
    def faults_in(scene, names=None, pictures=None):
        client = browse_as(scene.user)
        name = settings.SESSION_COOKIE_NAME
        session = {"name": name, "value": client.cookies[name].value, "url": live_server.url}
        page.add_init_script(AXE_SCRIPT)
        for label, address in pages_of(scene, client, names):
            page.context.clear_cookies()
            if not is_for_visitors(address):
                page.context.add_cookies([session])
            assert page.goto(live_server.url + address).status < 500, address
            if isinstance(scene, Failing) and (form := page.locator(BLANK_FORM).first).count():
                with page.expect_navigation():
                    form.evaluate("""form => {
                        form.querySelectorAll("input[required]").forEach(input => input.value = "");
                        form.submit();
                    }""")
            if address.endswith("/charts/") and type(scene) is Full:
                page.locator("canvas").first.wait_for()
            yield from faults_of(page, pictures and pictures / label)
        page.close()

    return faults_in


def test_every_route_is_a_page_that_the_full_scene_opens_or_is_known_to_be_none(
    stage, lone_server, browse_as
):
    scene = stage(Full, lone_server)
    operator, visitor = browse_as(scene.user), browse_as(None)
    answers = {
        address: (visitor if is_for_visitors(address) else operator).get(address)
        for _, address in pages_of(scene, operator)
    }
    unopened = {
        address: answer.status_code
        for address, answer in answers.items()
        if answer.status_code != 200 or b"<main" not in answer.content
    }
    assert unopened == {}
    assert len(answers) > 60
    assert NOT_PAGES | {*SUBJECTS, *QUERIES}.union(*SAMPLE.values()) <= set(ROUTES.values())


def test_the_check_finds_what_it_looks_for(page):
    dim_in_the_dark = "<style>@media (prefers-color-scheme: dark) { div { background: #222 } }</style>"
    page.set_content(f'{dim_in_the_dark}<input type="text"><div style="width: 600px">Wide</div>')
    page.evaluate(AXE_SCRIPT)
    faults = "\n".join(faults_of(page))
    assert "1280 px: label: <input" in faults
    assert re.findall(r"(\w+), at \d+ px: color-contrast", faults) == ["dark"]
    assert re.findall(r"(\d+) px: It scrolls sideways", faults) == ["390"]


@pytest.mark.parametrize("state", SAMPLE)
def test_a_sample_of_pages_is_accessible_and_fits(state, stage, lone_server, look):
    assert list(look(stage(state, lone_server), SAMPLE[state])) == []


@pytest.mark.slow
@pytest.mark.parametrize("state", SAMPLE)
def test_every_page_is_accessible_and_fits(state, stage, replica_set, look, tmp_path):
    assert list(look(stage(state, replica_set), pictures=tmp_path)) == []
