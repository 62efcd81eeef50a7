import pytest

from provisioning.domain.open_work import Work, WorkKind, count, whose


@pytest.mark.parametrize(
    ("kind", "seconds", "must_finish"),
    [
        ("transaction", 0.01, False),
        ("transaction", 1, True),
        ("cursor", 1, True),
        ("multi-document write", 1, True),
        ("operation", 1, False),
        ("operation", 16, True),
        ("index build", 600, False),
    ],
)
def test_what_only_a_person_may_cut_short(kind, seconds, must_finish):
    assert Work(WorkKind(kind), seconds).must_finish(grace=15) == must_finish


def test_it_is_counted_and_the_oldest_is_named():
    work = [Work(WorkKind.CURSOR, 3), Work(WorkKind.TRANSACTION, 40, "", "app", "billing", "10.0.0.5")] * 2
    assert count(work) == "2 cursors and 2 transactions"
    assert whose(work) == "the oldest transaction: user app, application billing, from 10.0.0.5, for 40 s"
