import pytest

from controlplane.concurrency import HostLock, Limit


@pytest.mark.parametrize(
    ("first", "same", "other"),
    [(limit := Limit(1), limit, Limit(1)), (HostLock("example"), HostLock("example"), HostLock("other"))],
)
def test_a_slot_is_taken_once_at_a_time_and_is_free_again_after_an_error(first, same, other):
    def fail_in_the_slot():
        with first.slot() as one, same.slot() as two, other.slot() as three:
            raise LookupError(one, two, three)

    for _ in range(2):
        with pytest.raises(LookupError, match=r"\(True, False, True\)"):
            fail_in_the_slot()
