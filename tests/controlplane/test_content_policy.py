import re

import pytest

from tests.support.stack import CHECKOUT

INLINE = re.compile(r"\s(style|on[a-z]+|hx-on\S*)=|<style|<script(?![^>]*\s(src=|type=.application/json))")


@pytest.mark.parametrize(
    "path", ["/accounts/login/", "/nowhere", "/api/v1/me/", "/static/changeover/icon.svg"]
)
def test_every_answer_forbids_inline_code_and_other_origins(client, db, path):
    rules = dict(rule.split(" ", 1) for rule in client.get(path)["Content-Security-Policy"].split("; "))
    assert rules.pop("img-src") == "'self' data:"
    assert set(rules.values()) == {"'self'", "'none'"}
    assert {rules[name] for name in ("default-src", "base-uri", "frame-ancestors")} == {"'none'"}


def test_no_template_has_what_a_browser_would_refuse():
    templates = list(CHECKOUT.glob("templates/**/*.html"))
    assert len(templates) > 100
    assert [path for path in templates if INLINE.search(path.read_text())] == []
