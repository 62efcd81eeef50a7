import pytest

from controlplane.refusals import Refusal
from provisioning.domain.usernames import checked_name, name_in, successor


@pytest.mark.parametrize("typed", ["reports", " Reports\n", '"REPORTS"', "\u201creports\u201d\u200b"])
def test_a_pasted_name_is_the_clean_one(typed):
    assert checked_name(typed) == "reports"


@pytest.mark.parametrize(
    ("typed", "code"),
    [
        *((name, "invalid_name") for name in ("", "a b", "app.2", "__system", "a" * 41, "é", "a@b", "a/b")),
        *((name, "reserved_name") for name in ("changeover", "changeover-reader", " Changeover-X")),
    ],
)
def test_a_name_that_could_be_mistaken_for_another_is_refused(typed, code):
    with pytest.raises(Refusal) as refused:
        checked_name(typed)
    assert (refused.value.code, refused.value.field) == (code, "name")


def test_every_successor_is_new_and_keeps_the_name():
    line = ["job-2"]
    for _ in range(11):
        line.append(successor(line[-1]))
    assert (line[1], line[-1], len(set(line))) == ("job-2.2", "job-2.12", 12)
    assert {*map(name_in, line)} == {"job-2"}
