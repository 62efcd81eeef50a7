import pytest

from controlplane.refusals import Refusal
from provisioning.domain.options import checked_options, nested, workarounds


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


@pytest.mark.parametrize("version", ["5.0.3", "6.0.16", "6.0.26", "7.0.27", "8.0.16", "8.1.0", "8.2.2"])
def test_a_release_that_leaks_through_zlib_runs_without_it(version):
    assert workarounds(version) == {"net.compression.compressors": "snappy,zstd"}


@pytest.mark.parametrize("version", ["6.0.27", "7.0.34", "8.0.17", "8.2.3", "8.3.7", "9.0.0"])
def test_a_fixed_release_keeps_zlib(version):
    assert workarounds(version) == {}
