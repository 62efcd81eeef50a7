import pytest
from django import forms
from rest_framework import serializers

from controlplane.times import api
from controlplane.times.forms import DurationField


@pytest.mark.parametrize("given", [120, "120", "2h", "02:00", "7200 seconds"])
def test_pages_and_the_api_read_the_same_forms_into_the_fields_unit(given):
    assert DurationField("minutes").clean(given) == api.DurationField("minutes").run_validation(given) == 120


@pytest.mark.parametrize(
    ("given", "code", "cause"),
    [
        ("30 minutes", "invalid", "whole hours, so it cannot be 30 minutes"),
        ("8 days", "max_value", "at most 7 days"),
        (169, "max_value", "at most 7 days"),
        ("-1", "min_value", "at least 0 hours"),
        (True, "invalid", "valid integer"),
        ("\ud800", "invalid", "“?” is not a length of time"),
    ],
)
def test_the_api_keeps_its_codes_and_names_the_cause(given, code, cause):
    with pytest.raises(serializers.ValidationError) as refused:
        api.DurationField("hours", min_value=0, max_value=168).run_validation(given)
    [error] = refused.value.detail
    assert (error.code, cause in error) == (code, True)


def test_a_page_shows_its_value_in_words_and_says_how_a_refused_one_was_read():
    field = DurationField("seconds", max_value=3600)
    assert (field.prepare_value(90), field.clean(field.prepare_value(90))) == ("1 minute and 30 seconds", 90)
    with pytest.raises(forms.ValidationError, match=r"to 1 hour\. This was read as 6 hours and 30 minutes"):
        field.clean("06:30")
