"""Serves docs/runbook.md. The link to it beside this file is what puts it in a wheel."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.text import slugify
from django.views.decorators.http import require_safe

SOURCE = Path(__file__).with_suffix(".md")
# Messages that were sent before an entry was renamed still link to its former heading.
FORMER_HEADINGS = {
    "Gap in the restorable period": "Hole in the restore window",
    "Heroku add-on out of date": "Heroku is behind",
    "Host unreachable": "Host silent",
    "Import": "Copy in",
    "Limit reached": "Stopped at a limit",
    "No monitoring data": "Monitoring is blind",
    "Notification channel failing": "Channel failing",
    "Test restore": "Restore drill",
}


@dataclass(frozen=True)
class Runbook:
    html: str
    # The entries' headings, under that of their section.
    contents: dict[str, list[str]]


def path_to(heading: str) -> str:
    """Returns the path of a runbook section without `reverse`, which would import every view in a worker."""
    return f"/runbook/#{slugify(heading)}"


@cache
def _rendered() -> Runbook:
    # Workers only link to the page, and need not hold the parser.
    from markdown_it import MarkdownIt

    markdown, contents = MarkdownIt(), dict[str, list[str]]()
    source = SOURCE.read_text(encoding="utf-8")
    for heading, former in FORMER_HEADINGS.items():
        source = source.replace(f"### {heading}\n", f'<div id="{slugify(former)}"></div>\n\n### {heading}\n')
    tokens = markdown.parse(source)
    for token, text in pairwise(tokens):
        if token.type == "heading_open":
            token.attrSet("id", slugify(text.content))
            if token.tag == "h2":
                entries = contents[text.content] = []
            elif token.tag == "h3":
                entries.append(text.content)
    return Runbook(markdown.renderer.render(tokens, markdown.options, {}), contents)


# Whoever is paged may have no account, and the text is the same in every installation.
@login_not_required
@require_safe
def page(request: HttpRequest) -> HttpResponse:
    return render(request, "runbook.html", {"runbook": _rendered()})
