"""Runs the commands of a page in docs/guides/ as they are written, in bash."""

import os
import pty
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from tests.support.stack import CHECKOUT

PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def code_in(guide, language="sh"):
    """The guide's code blocks, also those that are indented in a list."""
    text = (CHECKOUT / "docs" / "guides" / f"{guide}.md").read_text()
    return [dedent(code) for code in re.findall(rf"```{language}\n(.*?) *```", text, re.DOTALL)]


@dataclass
class Block:
    """One code block. `placeholders` map what the reader would replace to the test's own values."""

    code: str
    env: dict
    folder: Path
    was_used: bool = False

    def command(self, placeholders=None):
        self.was_used, code = True, self.code
        for written, ours in (placeholders or {}).items():
            assert written in code, f"{written!r} is not in:\n{code}"
            code = code.replace(written, str(ours))
        return ["bash", "-ec", code]

    def __call__(self, placeholders=None, *, exits=0, typed=""):
        """Returns all that it printed. Its input is a terminal, at which `typed` answers a question."""
        keyboard, terminal = pty.openpty()
        try:
            os.write(keyboard, f"{typed}\n".encode())
            done = subprocess.run(
                self.command(placeholders),
                env=self.env | {"PATH": PATH, "no_proxy": "127.0.0.1"},
                cwd=self.folder,
                stdin=terminal,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=500,
            )
        finally:
            os.close(keyboard)
            os.close(terminal)
        print(f"$ {self.code}{done.stdout}")
        assert done.returncode == exits, done.stdout
        return done.stdout


@contextmanager
def following(guide, env, folder):
    """Yields the guide's shell blocks in their order, and fails if the test leaves one out."""
    blocks = [Block(code, env, folder) for code in code_in(guide)]
    yield blocks
    assert [block.code for block in blocks if not block.was_used] == []
