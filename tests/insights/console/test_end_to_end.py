import pytest

from tests.support.backups import back_up, made_by
from tests.support.databases import Hosted

pytestmark = [pytest.mark.real, pytest.mark.slow]


def insert(hosted, number):
    body = {"collection": "orders", "document": f"{{_id: {number}}}"}
    answer = hosted.api.post(f"databases/{hosted.id}/document/", json=body)
    assert answer.status_code == 201, answer.text


def ids(hosted):
    answer = hosted.api.post(
        f"databases/{hosted.id}/query/", json={"filter": "db.orders.find()", "explain": True}
    )
    assert answer.status_code == 200, answer.text
    return [document["_id"] for document in answer.json()["documents"]]


def test_the_console_works_in_a_restore_and_in_a_clone_that_is_a_sandbox(stack):
    with Hosted.create(stack, "8.0.23", "single") as hosted:
        insert(hosted, 1)
        assert ids(hosted) == [1]
        with made_by(hosted, "restore", backup=back_up(hosted)["id"]) as restored:
            insert(restored, 2)
            assert ids(restored) == [1, 2]
        with made_by(hosted, "clone", plan="sandbox") as sandbox:
            insert(sandbox, 3)
            assert ids(sandbox) == [1, 3]
            listed = sandbox.api.get(f"databases/{sandbox.id}/collections/").json()["results"]
            assert [(row["name"], row["documents"]) for row in listed] == [("orders", 2)]
        assert ids(hosted) == [1]
