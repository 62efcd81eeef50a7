import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.accounts.addresses import clean_address
from controlplane.refusals import Refusal


@pytest.mark.parametrize(
    "typed",
    [
        "dev@example.com",
        "  Dev@Example.COM\r\n",
        "\ufeffdev@example.com\u200b\u00a0",
        "Dev Team <dev@example.com>",
        '"Team, Dev" <Dev@example.com>;',
        "'dev@example.com' <dev@example.com>",
        "dev@example.com<mailto:dev@example.com>",
        "<dev@example.com>",
        "MAILTO:dev%40example.com?subject=Hello",
        "\u201cdev@example.com\u201d,",
        "dev@example.com.",
    ],
)
def test_a_pasted_address_means_the_plain_one(typed):
    assert clean_address(typed) == "dev@example.com"


@pytest.mark.parametrize("address", ["admin@localhost", "o'dev+db@example.com", "dev@bücher.example"])
def test_an_unusual_address_is_kept(address):
    assert clean_address(address) == address


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "not an email address"),
        ("dev at example.com", "not an email address"),
        ("dev@example", "not an email address"),
        ("dev@a\u05d0.example", "not an email address"),
        ("dev@" + "\u00fc" * 60 + ".example", "not an email address"),
        ("a@example.com, b@example.com", "one email address"),
        ("a@example.com, B <b@example.com>", "one email address"),
        ("a@example.com\nBcc: b@example.com", "one email address"),
        ("a" * 250 + "@example.com", "254"),
        ("<" * 100_000, "254"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_not_one_address_is_refused_with_the_cause(typed, cause):
    with pytest.raises(Refusal, match=cause):
        clean_address(typed)


@settings(derandomize=True, deadline=None)
@given(st.emails(), st.sampled_from(["{}", " {} ", "Dev <{}>", "{};"]))
def test_cleaning_twice_changes_nothing(address, wrapping):
    try:
        once = clean_address(wrapping.format(address))
    except Refusal:
        return
    assert clean_address(once) == once
