"""A note in a member's folder of what it was last started as. It outranks rows that come from a backup."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from controlplane.files import write_atomically
from provisioning.domain.spec import Spec

NAME = "last-start.json"


@dataclass(frozen=True)
class LastStart:
    deployment: str
    number: int
    part: str
    config: dict[str, Any]
    address: str
    replica_set: str
    spec: Spec

    @classmethod
    def kept_in(cls, folder: Path) -> "LastStart | None":
        try:
            noted = json.loads((folder / NAME).read_text())
            return cls(**noted | {"spec": Spec(**noted["spec"])})
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def keep_in(self, folder: Path) -> None:
        """Write the note. Do so before the process starts, so that no newer binary has touched the data."""
        if self != LastStart.kept_in(folder):
            folder.mkdir(exist_ok=True)
            write_atomically(folder / NAME, json.dumps(asdict(self)), durable=True)
