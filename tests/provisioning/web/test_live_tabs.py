"""Which pages ask for themselves again. tests/browser/test_live_tabs.py shows what comes of it."""

import pytest

from tests.support.rows.databases import make_database
from tests.support.rows.pages import url

TABS = ["database", "members", "backups", "users", "security", "admin"]
LISTS = ["databases", "versions", "shared_deployments"]


@pytest.mark.parametrize("name", [*TABS, *LISTS])
def test_a_page_of_what_is_so_now_asks_for_itself_again(browse_as, operator, team, name):
    browser, address = browse_as(operator), url(name, make_database(team) if name in TABS else None)
    assert browser.get(address).text.count(f'data-poll hx-get="{address}"') == 1
    answer = browser.get(address, headers={"HX-Request": "true"})
    assert "<main" not in answer.text
    # Or the Back button could show that fragment as the page.
    assert "no-store" in answer["Cache-Control"]
