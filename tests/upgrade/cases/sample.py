"""The default tier's one database."""

from tests.support.stack import CHECKOUT
from tests.upgrade.cases.data import TWO, act, assert_serves, create, notes_at
from tests.upgrade.cases.stored import capture_until_now
from tests.upgrade.installation import NEW, OLD


def change_and_restore(home, name):
    database, uri = create(home, name, members=TWO)
    _, moment = capture_until_now(home, database, uri)
    change = home.held(act(home, database, "change-version", version=NEW))
    yield
    # The capturer and the canary.
    assert home.trees_of_jobs_left == [home.source] * 2
    restore = home.post(f"databases/{database.id}/restore/", name="copy", at=moment, plan="single")
    home.resumed(change)
    assert [server.versions_started for server in database.servers] == [[OLD, NEW]] * 2
    assert_serves(uri)
    copy = home.database_of(home.ended(restore)).uri
    assert_serves(copy)
    assert notes_at(copy) == {"captured"}
    assert home.trees_of_jobs(restore) == {CHECKOUT.resolve()}
