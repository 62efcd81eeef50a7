import ast
import json
import random
import re
import shlex

import pytest

from controlplane.refusals import Refusal
from provisioning.users.rules.snippets import checked_preference, masked, snippets

AWKWARD = ["'", '"', "\\", "$x", "`", "#{1}", "${x}", "{}", "&", " ", "!", "•", "%41", "a"]


def code_for(uri):
    return {snippet.language: snippet.code for snippet in snippets(uri)}


@pytest.mark.parametrize("seed", range(20))
def test_each_language_reads_the_string_back_as_it_was(seed):
    uri = "mongodb://" + "".join(random.Random(seed).choices(AWKWARD, k=12))
    code = code_for(uri)
    assert shlex.split(code["shell"]) == ["mongosh", uri]
    assert ast.parse(code["python"]).body[1].value.value == uri
    assert json.loads(re.search(r"^const uri = (.*);$", code["node"], re.M)[1]) == uri
    # Between Ruby's single quotes, only a backslash and a quote are special.
    inside = re.search(r"^uri = '((?:[^'\\]|\\['\\])*)'$", code["ruby"], re.M)[1]
    assert re.sub(r"\\(.)", r"\1", inside) == uri


def test_the_shell_expands_nothing():
    assert code_for("mongodb://h/?a=$b&c")["shell"] == "mongosh 'mongodb://h/?a=$b&c'\n"


def test_only_the_password_is_masked():
    assert masked("mongodb://app.2:s3cret@a:1,b:2/shop") == "mongodb://app.2:••••••••@a:1,b:2/shop"


@pytest.mark.parametrize("typed", ["secondaryPreferred", " SECONDARY_PREFERRED", "':secondary_preferred'"])
def test_a_read_preference_is_taken_in_any_drivers_spelling(typed):
    assert checked_preference(typed) == "secondaryPreferred"


def test_an_unknown_read_preference_is_refused_with_the_choices():
    with pytest.raises(Refusal, match="primary, primaryPreferred, secondary, secondaryPreferred or nearest"):
        checked_preference("nearest&w=0")
