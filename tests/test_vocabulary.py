"""Pages, mails and messages use MongoDB's words, and none of the retired ones."""

import ast
import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent
PACKAGES = ("alerts", "changeover_cli", "client", "controlplane", "fleet", "insights", "provisioning")
# Only words with no innocent use are here. "Plan", "member" and "window" have one.
RETIRED = {
    r"(?:a|the|this|same) roll(?![ -]?(?:back|out))": "rolling upgrade, rolling restart",
    r"(?<!feature )compatibility versions?": "feature compatibility version (FCV)",
    r"hops?": "via 8.0",
    r"cannot read this data": "downgrade not possible",
    r"seats?": "votes and priority",
    r"(?-i:SQL)": "the metadata database",
    r"(?-i:Copy in)": "import",
    r"(?-i:Restore to a time)": "point-in-time restore",
    r"(?<!security )holes?": "gap",
    r"(?-i:Prove)|proven|drills?": "test restore",
    r"the meter|metered": "already sent, next page at",
    r"blind": "no monitoring data",
    r"capsules?": "isolation",
    r"(?<!certificate )authorit(?:y|ies)": "CA",
    r"(?<!\()rights(?!:)": "role",
    r"last words": "last fatal log line",
    r"(?:writes?|wrote|written)(?: it)? off": "decommission",
    r"mend(?:s|ed|ing)?": "fix",
    r"in its home": "on local disk",
    r"on loopback": "listens only on 127.0.0.1",
    r"slow from": "threshold (slowms)",
}
# A word that is part of a name, a path or a flag stays, and so does one in backquotes.
WORD = r"(?<![\w`/.$-])(?:{})(?![\w`/=-])"
ANY_RETIRED = re.compile(WORD.format("|".join(RETIRED)), re.IGNORECASE)
# The runbook keeps its former headings only as anchors.
NEVER_SHOWN = ("__all__", "FORMER_HEADINGS")
UNSEEN_MARKUP = re.compile(r"\{#.*?#\}|<(script|style|code)\b.*?</\1>", re.DOTALL)
TEMPLATE_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}")
QUOTED = re.compile(r"\"([^\"]*)\"|'([^']*)'")
SHOWN_ATTRIBUTE = re.compile(r'\b(?:title|alt|placeholder|aria-label|data-label|data-confirm)="([^"]*)"')


def is_prose(text):
    """A sentence or a label, and not a key or a stored value."""
    return " " in text or text.istitle()


def template_texts(source):
    def literals(tag):
        return " ".join(["", *filter(is_prose, map("".join, QUOTED.findall(tag[0]))), ""])

    source = TEMPLATE_TAG.sub(literals, UNSEEN_MARKUP.sub(" ", source))
    return [*SHOWN_ATTRIBUTE.findall(source), *re.sub(r"<[^>]*>", "\n", source).splitlines()]


def python_texts(source, has_public_docstrings=False):
    nodes = list(ast.walk(ast.parse(source)))
    hidden = set() if has_public_docstrings else {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") in NEVER_SHOWN:
            hidden.update(ast.walk(node.value))
    constants = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in hidden]
    return [text for text in constants if isinstance(text, str) and is_prose(text)]


def retired_in(texts):
    return [
        f"{found[0]!r} (say: {better}) in {text.strip()[:100]!r}"
        for text in texts
        if ANY_RETIRED.search(text)
        for word, better in RETIRED.items()
        if (found := re.search(WORD.format(word), text, re.IGNORECASE))
    ]


def may_have_retired(source):
    """Parsing every module takes seconds, so only those are parsed whose quoted text has such a word."""
    quoted = " ".join(re.findall(r"\".*\"|'.*'", re.sub(r'"\s*\n\s*f?"', "", source)))
    return bool(ANY_RETIRED.search(re.sub(r'""".*?"""|"[a-z_]+"|\{[^{}\'"]*\}', " ", quoted)))


def test_no_page_or_mail_has_a_retired_word():
    paths = [path for path in (CHECKOUT / "templates").rglob("*") if path.is_file()]
    assert len(paths) > 100
    found = {str(path.relative_to(CHECKOUT)): retired_in(template_texts(path.read_text())) for path in paths}
    assert {path: words for path, words in found.items() if words} == {}


@pytest.mark.parametrize("package", PACKAGES)
def test_no_message_has_a_retired_word(package):
    paths = [path for path in (CHECKOUT / package).rglob("*.py") if "migrations" not in path.parts]
    assert paths
    found = {}
    for path in paths:
        # The API reference shows the docstrings of routes.
        source, is_api = path.read_text(), path.name.endswith("api.py")
        if (is_api or may_have_retired(source)) and (words := retired_in(python_texts(source, is_api))):
            found[str(path.relative_to(CHECKOUT))] = words
    assert found == {}


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("<button>Prove</button>", 1),
        ('<td data-label="Rights">', 1),
        ('{{ store|yesno:"In the bucket,In its home" }}', 1),
        ("<p>The feature compatibility version, in PostgreSQL. Roll back.</p>", 0),
        ("""<a id="seats" href="{% url 'provisioning:drill' %}">{{ login.rights }}</a>{# A hole. #}""", 0),
    ],
)
def test_only_a_templates_visible_text_is_checked(source, count):
    assert len(retired_in(template_texts(source))) == count


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ('cause = f"{host} is written off."', 1),
        ('cause = ("It goes by compatibility "\n    "version 7.0.")', 1),
        ('"""A drill."""\nkind, advice = "drill", "Add --write-off, or see `holes`."  # A hole.', 0),
    ],
)
def test_only_a_modules_sentences_are_checked(source, count):
    assert len(retired_in(python_texts(source))) == count
    assert may_have_retired(source) == bool(count)
