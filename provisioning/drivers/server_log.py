"""What a mongod said before it ended."""

import json
from collections.abc import Iterator
from typing import Any

LISTENING = 23016
MAX_LENGTH = 700


def entries(text: str) -> Iterator[dict[str, Any]]:
    for line in text.splitlines():
        try:
            entry = json.loads(line)
        except ValueError:
            continue
        if isinstance(entry, dict) and "msg" in entry:
            yield entry


def last_words(log: str, output: str) -> str:
    """The first fatal line, since later ones are its echoes. Option errors come before there is a log."""
    logged = [*entries(log), *entries(output)]
    grave = [e for e in logged if e.get("s") == "F"] or [e for e in reversed(logged) if e.get("s") == "E"]
    if grave:
        details = json.dumps(grave[0]["attr"], ensure_ascii=False) if "attr" in grave[0] else ""
        return f"{grave[0]['msg']} (log id {grave[0].get('id')}) {details}".strip()[:MAX_LENGTH]
    plain = [line for line in output.splitlines() if line.strip() and not line.startswith(("{", "try '"))]
    return " ".join(plain[-3:])[:MAX_LENGTH]
