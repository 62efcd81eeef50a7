import pytest

from provisioning.domain.amounts import MEGABYTES, amount


@pytest.mark.parametrize(
    "typed",
    ["2048", " 2048 ", "2,048", "2 048 MB", "2\u202f048\u00a0mb", '"2GB"', "2 GiB", "2.0g", "\u200b2048\n"],
)
def test_a_size_means_the_same_however_it_is_typed(typed):
    assert amount(typed, MEGABYTES) == 2048


@pytest.mark.parametrize(
    "typed", ["", "GB", "-1", "1,5 GB", "2 4", "1e3", "nan", "2 h", "9" * 400, "1 GB 2 MB"]
)
def test_what_could_be_misread_is_no_size(typed):
    assert amount(typed, MEGABYTES) is None
