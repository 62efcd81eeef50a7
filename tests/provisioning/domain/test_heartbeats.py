import pytest

from provisioning.domain.heartbeats import may_be_fast


@pytest.mark.parametrize(
    ("sets", "fast"),
    [
        (["a"], True),
        (["aaa"], True),
        (["aaaaa"], True),
        (["aaaaaa"], False),
        (["aaaaaaa"], False),
        (["aaabbcc"], True),
        (["aaaabbc"], False),
        (["aaa"] * 3, True),
        (["aaa"] * 4, False),
        (["abc"] * 9, True),
    ],
)
def test_heartbeats_are_quickened_unless_they_would_swamp_a_host(sets, fast):
    assert may_be_fast(sets) is fast
