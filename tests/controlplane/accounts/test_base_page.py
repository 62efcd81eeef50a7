def test_an_unknown_address_gets_a_page_with_the_navigation(browse_as, viewer):
    response = browse_as(viewer).get("/no-such-page/")
    assert response.status_code == 404
    assert "API reference" in response.text


def test_a_token_opens_the_api(api_as, viewer):
    assert api_as(viewer).get("/api/v1/schema/").status_code == 200
