import json
import subprocess
import sys

import pytest

from tests.support.scripted_api import scripted_api
from tests.support.stack import CHECKOUT

UV = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]


@pytest.mark.real
def test_it_installs_alone_in_a_fresh_venv_and_needs_only_a_url_and_a_token(tmp_path):
    def run(*command, **options):
        return subprocess.check_output(command, cwd=tmp_path, text=True, timeout=300, **options)

    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(*UV, "build", "--python", sys.executable, "--out-dir", tmp_path, CHECKOUT / "client")
    run(*UV, "pip", "install", "--python", venv, *tmp_path.glob("*.whl"))
    [site] = venv.glob("lib/*/site-packages")
    assert [path.name for path in site.glob("*.dist-info")] == ["changeover_client-0.1.0.dist-info"]
    assert (site / "ansible_collections/changeover/mongodb/plugins/modules/database.py").exists()
    me = {"email": "ann@example.com", "is_operator": False, "teams": []}
    with scripted_api(me) as api:
        env = {"CHANGEOVER_URL": api.origin, "CHANGEOVER_TOKEN": "token"}
        assert json.loads(run(venv / "bin" / "changeoverctl", "whoami", "--json", env=env)) == me
