import re
import subprocess
import sys
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.databases import Hosted
from tests.support.stack import CHECKOUT


def example(page, heading):
    return re.search(rf"## {heading}.*?```sh\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)[1]


@pytest.mark.real
def test_the_readmes_walk_changes_a_replica_sets_version(stack):
    walk = example("README.md", "From the command line") + example("docs/api.md", "With curl")
    walk = walk.replace("$PWD/.venv/bin", str(Path(sys.executable).parent))
    script = walk.replace("http://127.0.0.1:8000", stack.url) + 'echo "$DATABASE $DEPLOYMENT"'
    env = stack.env | {"no_proxy": "127.0.0.1"}
    done = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    lines = done.stdout.splitlines()
    with Hosted(stack, *lines[-1].split()) as hosted:
        assert lines[1] == hosted.uri
        assert lines[2].startswith("Change shop from 7.0.34 to 8.0.23: succeeded.")
        assert [line.split()[-1] for line in lines[-4:-1]] == hosted.versions == ["8.0.23"] * 3
        assert done.stderr.index("Checks for 7.0.34 to 8.0.23") < done.stderr.index("Change shop from")
        assert "\x1b" not in done.stderr


def anchors_in(tokens):
    """As GitHub makes them: punctuation is dropped, and a repeated heading is numbered."""
    seen = Counter()
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def broken_links(pages):
    parser = MarkdownIt().enable("table")
    parsed = cache(lambda page: parser.parse(page.read_text()))
    for page in pages:
        parts = [part for token in parsed(page) for part in token.children or ()]
        for link in filter(None, (part.attrGet("href") or part.attrGet("src") for part in parts)):
            url = urlsplit(link)
            if url.scheme:
                continue
            target = (page.parent / url.path).resolve() if url.path else page
            if not target.exists() or (url.fragment and url.fragment not in anchors_in(parsed(target))):
                yield f"{page.name}: {link}"


def test_every_link_between_the_docs_leads_to_a_file_and_a_heading():
    assert list(broken_links([*CHECKOUT.glob("*.md"), *(CHECKOUT / "docs").rglob("*.md")])) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("## 5. `mongod`'s log\n## Twice\n## Twice\n```sh\n# comment\n```")
    good = ["other.md", "other.md#5-mongods-log", "other.md#twice-1", "#own", "https://example.com/#a"]
    bad = ["gone.md", "other.md#comment", "other.md#own", "#twice"]
    (page := tmp_path / "page.md").write_text("# Own\n" + " ".join(f"[a]({link})" for link in good + bad))
    assert list(broken_links([page])) == [f"page.md: {link}" for link in bad]


def test_every_setting_is_in_the_docs():
    source = "".join(path.read_text() for path in (CHECKOUT / "controlplane" / "settings").glob("*.py"))
    named = set(re.findall(r'"(CHANGEOVER_\w+)"', source)) | {"CHANGEOVER_HOME", "CHANGEOVER_CGROUP"}
    assert set(re.findall(r"`(CHANGEOVER_\w+)`", (CHECKOUT / "docs" / "settings.md").read_text())) == named
