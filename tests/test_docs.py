import re
import subprocess
import sys
from pathlib import Path

import pytest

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


def test_every_link_between_the_docs_leads_somewhere():
    pages = [CHECKOUT / "README.md", *(CHECKOUT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text())]
    assert len(links) > 10
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_every_setting_is_in_the_docs():
    source = "".join(path.read_text() for path in (CHECKOUT / "controlplane" / "settings").glob("*.py"))
    named = set(re.findall(r'"(CHANGEOVER_\w+)"', source)) | {"CHANGEOVER_HOME", "CHANGEOVER_CGROUP"}
    assert set(re.findall(r"`(CHANGEOVER_\w+)`", (CHECKOUT / "docs" / "settings.md").read_text())) == named
