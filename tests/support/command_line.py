"""`changeoverctl` as a process, against a real stack."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx

PROGRAM = Path(sys.executable).with_name("changeoverctl")


class CommandLine:
    def __init__(self, url, token):
        self.url, self.token = url, token
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("CHANGEOVER_")}
        self.env |= {"CHANGEOVER_URL": url, "CHANGEOVER_TOKEN": token}

    @classmethod
    def of(cls, stack, email):
        return cls(stack.url, stack.api_as(email).headers["Authorization"].removeprefix("Bearer "))

    def start(self, *words, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([PROGRAM, *words], env=self.env, text=True, **pipes | options)

    def __call__(self, *words, exits=0, typed=""):
        done = subprocess.run(
            [PROGRAM, *words], env=self.env, input=typed, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == exits, done.stdout + done.stderr
        assert self.token not in done.stdout + done.stderr
        return done

    def api(self, route):
        """Reads a route without the client under test."""
        headers = {"Authorization": f"Bearer {self.token}"}
        return httpx.get(f"{self.url}/api/v1/{route}", headers=headers, timeout=60, trust_env=False).json()

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options).stdout)
