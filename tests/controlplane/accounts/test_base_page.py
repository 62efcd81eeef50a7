from django.template.loader import render_to_string
from django.test import Client


def test_an_unknown_address_gets_a_page_with_the_navigation(browse_as, viewer):
    response = browse_as(viewer).get("/no-such-page/")
    assert response.status_code == 404
    assert "API reference" in response.text


def test_the_navigation_marks_the_current_section(browse_as, viewer, team):
    page = browse_as(viewer).get(f"/teams/{team.pk}/").text
    assert page.count('aria-current="page"') == 1
    assert '<a href="/teams/" aria-current="page">' in page


def test_a_refusal_names_the_role_that_is_needed(browse_as, viewer, team):
    assert "needs the owner role" in browse_as(viewer).post(f"/teams/{team.pk}/rename/").text


def test_a_form_without_its_csrf_token_is_refused(owner):
    client = Client(enforce_csrf_checks=True)
    client.force_login(owner)
    response = client.post("/teams/", {"name": "New"})
    assert response.status_code == 403
    assert "That form has expired" in response.text


def test_the_error_page_needs_neither_a_request_nor_sql():
    assert "Something went wrong" in render_to_string("500.html")


def test_pages_allow_only_their_own_scripts(client, db):
    assert client.get("/accounts/login/")["Content-Security-Policy"].startswith("default-src 'none';")
