import pytest

from controlplane.refusals import Refusal
from controlplane.settings.numbers import number

NAME = "CHANGEOVER_EXAMPLE"


@pytest.mark.parametrize(("typed", "meant"), [("0", 0), ("1.5", 1.5), (' "90"\r', 90), ("", 15)])
def test_a_number_is_read_as_written(monkeypatch, typed, meant):
    monkeypatch.setenv(NAME, typed)
    assert number(NAME, 15, minimum=0) == meant


@pytest.mark.parametrize(
    ("typed", "whole"),
    [*((typed, False) for typed in ("10m", "1,200", "-5", "0.9", "nan", "inf", "9" * 20)), ("1.5", True)],
)
def test_anything_else_is_refused_by_name(monkeypatch, typed, whole):
    monkeypatch.setenv(NAME, typed)
    with pytest.raises(Refusal, match=f"{NAME} must be .* at least 1,"):
        number(NAME, 15, minimum=1, whole=whole)
