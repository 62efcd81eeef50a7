"""A sandbox's pages, and the operators' pages of shared deployments."""

import pytest
from django.utils import timezone

from provisioning.models import Database, Operation
from tests.support.rows.pages import make_operation, url, words
from tests.support.rows.sandboxes import make_sandbox


@pytest.fixture
def sandbox(team, other_team):
    make_sandbox(other_team, "their-secret-project")
    return make_sandbox(team, stored_bytes=2**27)


def test_the_overview_shows_the_quota_and_what_going_over_it_means(browse_as, sandbox, member):
    browser = browse_as(member)
    assert "128.0 MB of its quota of 512.0 MB" in words(browser.get(url("database", sandbox)), "storage")
    Database.objects.filter(pk=sandbox.pk).update(restriction="quota", restricted_at=timezone.now())
    assert "Over its quota: inserts, updates" in words(browser.get(url("database", sandbox)))
    assert "Over quota" in words(browser.get(url("databases")))


def test_its_pages_tell_of_a_change_of_its_server_and_of_nobody_else(browse_as, sandbox, owner, operator):
    own = sandbox.deployment.database
    make_operation(own, params={"version": "8.3.7"}, requested_by=operator, title=f"Change {own}")
    browser = browse_as(owner)
    pages = [browser.get(url(name, sandbox)) for name in ("database", "admin", "backups", "clone")]
    pages.append(browser.get(url("operation", sandbox.operations.get())))
    for page in pages[:2]:
        assert "An operator is changing this sandbox's server to MongoDB 8.3.7." in words(page)
    for page in pages:
        assert page.status_code == 200
        assert not [
            word for word in ("their-secret", own.name, str(own.pk), operator.email) if word in page.text
        ]


def test_the_admin_tab_offers_clone_in_place_of_a_change(browse_as, sandbox, member):
    browser = browse_as(member)
    page = browser.get(url("admin", sandbox))
    assert "Clone/Upgrade" in words(page, "upgrade")
    assert not [name for name in ("change_version", "restart") if url(name, sandbox) in page.text]
    browser.post(url("clone", sandbox), {"name": "grown", "plan": "production", "version": "8.3.7"})
    clone = Database.objects.get(name="grown")
    assert (clone.is_sandbox, clone.deployment.version, clone.namespace) == (
        False,
        "8.3.7",
        sandbox.namespace,
    )


@pytest.mark.parametrize("caller", ["owner", "operator"])
def test_no_page_changes_the_server_by_way_of_a_sandbox(request, browse_as, sandbox, caller):
    browser = browse_as(request.getfixturevalue(caller))
    form = {"version": "8.3.7", "running": "8.0.23", "accept_irreversible": "on"}
    for name in ("change_version", "rehearse", "finalize", "restart", "step_down", "convert", "add_member"):
        response = browser.post(url(name, sandbox), form)
        assert (response.status_code, "clone the sandbox" in response.text) == (403, True), name
    assert browser.get(url("members", sandbox)).status_code == 403
    assert not Operation.objects.unfinished().exists()


def test_operators_alone_see_what_a_shared_deployment_holds(
    browse_as, sandbox, team, owner, operator, django_assert_max_num_queries
):
    own = sandbox.deployment.database
    assert browse_as(owner).get(url("shared_deployments")).status_code == 403
    assert browse_as(owner).get(url("sandboxes", own)).status_code == 404
    for number, version in enumerate(["7.0.34", "8.3.7", "6.0.16"] * 2 + [None] * 10):
        make_sandbox(team, f"toy-{number}", version)
    browser = browse_as(operator)
    with django_assert_max_num_queries(9):
        assert "8.0.23 12 of 200 128.0 MB" in words(browser.get(url("shared_deployments")))
    with django_assert_max_num_queries(14):
        assert f"toy Acme Ready {sandbox.namespace} 128.0 MB" in words(browser.get(url("sandboxes", own)))
    assert "Recover the sandboxes of" in words(browser.post(url("sandboxes", own), follow=True))
