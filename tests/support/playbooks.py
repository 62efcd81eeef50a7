"""Real `ansible-playbook`, at its most verbose, with each task's result."""

import json
import re
import subprocess
import sys
from pathlib import Path

import yaml

BIN = Path(sys.executable).parent
# Ansible's own callbacks that write JSON keep only a host's last result.
CALLBACK = """
import json, os
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE = 2.0, "aggregate"

    def v2_runner_on_ok(self, result, **_):
        with open(os.environ["RESULTS"], "a") as results:
            print(json.dumps(result.result, default=str), file=results)

    v2_runner_on_failed = v2_runner_on_ok
"""


def ansible_env(env, folder):
    own = {name: value for name, value in env.items() if not name.startswith("ANSIBLE_")}
    return own | {
        "ANSIBLE_HOME": str(folder / "home"),
        "ANSIBLE_REMOTE_TEMP": str(folder / "remote"),
        "ANSIBLE_NO_TARGET_SYSLOG": "1",
        "LC_ALL": "C.UTF-8",
    }


class Playbooks:
    """`secrets` are variables of each play, and none may be in `log`, which has all that Ansible printed."""

    def __init__(self, command_line, folder):
        self.folder, self.log, self.secrets = folder, "", {"token": command_line.token}
        self._results = folder / "results"
        self._env = ansible_env(command_line.env, folder) | {"RESULTS": str(self._results)}
        (folder / "callback_plugins").mkdir()
        (folder / "callback_plugins" / "results.py").write_text(CALLBACK)

    def play(self, text, *options):
        (self.folder / "play.yml").write_text(text)
        (self.folder / "secrets.yml").write_text(yaml.safe_dump(self.secrets))
        self._results.write_text("")
        done = subprocess.run(
            [BIN / "ansible-playbook", "-vvvv", "--diff", "-e@secrets.yml", *options, "play.yml"],
            cwd=self.folder,
            env=self._env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
        )
        self.log += done.stdout + done.stderr
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr
        assert [name for name, secret in self.secrets.items() if secret in self.log] == []
        assert not re.search(r"mongodb(\+srv)?://\S+@", self.log)
        return [json.loads(line) for line in self._results.read_text().splitlines()]

    def __call__(self, *tasks, check=False):
        """Runs (module, options) pairs, and goes on after a failure."""
        listed = [
            {f"changeover.mongodb.{module}": options, "ignore_errors": True} for module, options in tasks
        ]
        text = yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "tasks": listed}])
        return self.play(text, *["--check"] * check)


def outcomes(results):
    """For each task "ok", "changed" or the code of its failure."""
    return [
        result.get("code") or (result["msg"] if "msg" in result else "changed" if result["changed"] else "ok")
        for result in results
    ]
