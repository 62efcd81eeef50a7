import pytest

from controlplane.refusals import Refusal
from provisioning.rules.options import checked_options, nested


def test_dotted_names_become_sections():
    options = checked_options({"storage.journal.enabled": True, "storage.syncPeriodSecs": 30})
    assert nested(options) == {"storage": {"journal": {"enabled": True}, "syncPeriodSecs": 30}}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"security.authorization": "disabled"}, "set by Changeover itself"),
        ({"processManagement.fork": True}, "set by Changeover itself"),
        ({"storage.wiredTiger": 1}, "is a section"),
        ({"a.b": 1, "a.b.c": 2}, "is a section"),
        ({"net": {"port": 1}}, "must be a dotted name"),
        ({"net.compression": ["zstd"]}, "must be a dotted name"),
        ({f"a.b{n}": n for n in range(101)}, "At most 100"),
    ],
)
def test_options_that_would_lose_or_expose_a_member_are_refused(options, cause):
    with pytest.raises(Refusal, match=cause):
        checked_options(options)
