"""Makes a stack's Python processes work with descriptors past 1,024, where select() refuses them."""

import resource
from pathlib import Path

SELECT_LIMIT = 1024
# Python imports `sitecustomize` at every start, so this reaches workers, the web server and jobs alike.
_FILLER = f"""
import os

while os.open(os.devnull, os.O_RDONLY) < {SELECT_LIMIT}:
    pass
"""


def take_low_descriptors(stack):
    """Call it before the stack starts."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    folder = stack.home / "site"
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(_FILLER)
    stack.env["PYTHONPATH"] += f":{folder}"


def descriptors_in_use(process):
    """Without those that only fill the low numbers."""
    numbers = [int(entry.name) for entry in Path(f"/proc/{process.pid}/fd").iterdir()]
    return sum(number > SELECT_LIMIT for number in numbers)


def low_sockets(process):
    return [connection for connection in process.net_connections() if connection.fd <= SELECT_LIMIT]
