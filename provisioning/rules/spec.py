"""What a member should run."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from provisioning.rules import choices


@dataclass(frozen=True)
class Stamp:
    """What a running process says of the spec that it was started with."""

    digest: str
    generation: int


@dataclass(frozen=True)
class Spec:
    version: str
    # mongod's configuration options by dotted name, such as "storage.journal.enabled".
    options: dict[str, Any] = field(default_factory=dict)
    # A plain restart is a roll to a higher generation of the same version and options.
    generation: int = 0

    @property
    def stamp(self) -> Stamp:
        content = json.dumps([self.version, choices.stamped(self.options)], sort_keys=True)
        return Stamp(hashlib.sha256(content.encode()).hexdigest()[:12], self.generation)

    def is_met_by(self, running: Stamp | None) -> bool:
        return (
            running is not None
            and running.digest == self.stamp.digest
            and running.generation >= self.generation
        )
