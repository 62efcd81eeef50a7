import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.databases import Hosted
from tests.support.stack import CHECKOUT


@pytest.mark.real
def test_the_curl_walk_changes_a_replica_sets_version(stack):
    walk = re.search(r"## With curl.*?```sh\n(.*?)```", (CHECKOUT / "README.md").read_text(), re.DOTALL)[1]
    script = walk.replace(".venv/bin", str(Path(sys.executable).parent)) + 'echo "$DATABASE $DEPLOYMENT"'
    env = stack.env | {"API": f"{stack.url}/api/v1", "no_proxy": "127.0.0.1"}
    done = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    with Hosted(stack, *lines[-1].split()) as hosted:
        assert lines[0] == hosted.uri
        assert '"state": "succeeded"' in done.stdout
        assert [json.loads(line)["version"] for line in lines[-4:-1]] == hosted.versions == ["8.0.23"] * 3


def test_every_link_between_the_docs_leads_somewhere():
    pages = [CHECKOUT / "README.md", *(CHECKOUT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text())]
    assert len(links) > 10
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_every_setting_is_in_the_docs():
    source = "".join(path.read_text() for path in (CHECKOUT / "controlplane" / "settings").glob("*.py"))
    named = set(re.findall(r'"(CHANGEOVER_\w+)"', source)) | {"CHANGEOVER_HOME", "CHANGEOVER_CGROUP"}
    assert set(re.findall(r"`(CHANGEOVER_\w+)`", (CHECKOUT / "docs" / "settings.md").read_text())) == named
