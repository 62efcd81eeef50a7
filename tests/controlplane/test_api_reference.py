import pytest
from playwright.sync_api import expect

from controlplane.accounts.services.tokens import create_token


def test_the_schema_needs_no_login_and_describes_the_routes(client, db):
    schema = client.get("/api/v1/schema/?format=json").json()
    assert {"get", "patch", "delete"} <= set(schema["paths"]["/api/v1/versions/{version}/"])
    assert "202" in schema["paths"]["/api/v1/deployments/{id}/change-version/"]["post"]["responses"]
    # The manual leaves the list of routes to this.
    routes = [(path, each) for path, methods in schema["paths"].items() for each in methods.values()]
    assert [path for path, route in routes if not route.get("description")] == []


@pytest.mark.parametrize(("query", "start"), [("", b"openapi: 3"), ("format=json&", b'{\n    "openapi"')])
def test_the_schema_is_made_once_whatever_is_asked(client, db, monkeypatch, query, start):
    assert client.get(f"/api/v1/schema/?{query}").content.startswith(start)
    monkeypatch.delattr("drf_spectacular.generators.SchemaGenerator.parse")
    assert client.get(f"/api/v1/schema/?{query}lang=de").content.startswith(start)


@pytest.mark.parametrize("kind", ["yaml", "json"])
def test_the_schema_is_saved_under_the_product_s_name(client, db, kind):
    answer = client.get(f"/api/v1/schema/?format={kind}")
    assert answer["Content-Disposition"].startswith('inline; filename="Changeover')
    assert answer["Content-Disposition"].endswith(f'.{kind}"')


@pytest.mark.real
@pytest.mark.django_db(transaction=True)
def test_the_reference_calls_the_api_and_loads_nothing_from_elsewhere(page, live_server, owner):
    answers = []
    page.on("response", answers.append)
    page.goto(f"{live_server.url}/api/v1/docs/")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".auth-container input").fill(create_token(owner, "Reference"))
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".auth-container").get_by_role("button", name="Close").click()
    page.get_by_placeholder("Filter by tag").fill("me")
    page.get_by_role("link", name="me", exact=True).click()
    route = page.locator(".opblock", has_text="/api/v1/me/")
    route.get_by_text("/api/v1/me/").click()
    route.get_by_role("button", name="Try it out").click()
    route.get_by_role("button", name="Execute").click()
    expect(route.locator(".live-responses-table")).to_contain_text(owner.email)
    assert [
        answer.url for answer in answers if not (answer.ok and answer.url.startswith(live_server.url))
    ] == []
