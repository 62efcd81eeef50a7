"""What a member should run."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from provisioning.domain import choices
from provisioning.domain.tls import TlsMode


@dataclass(frozen=True)
class Stamp:
    """Identifies the spec that a running process was started with."""

    digest: str
    generation: int


@dataclass(frozen=True)
class Spec:
    version: str
    # mongod's configuration options by dotted name, such as "storage.journal.enabled".
    options: dict[str, Any] = field(default_factory=dict)
    # A plain restart keeps the version and options, and raises the generation.
    generation: int = 0
    tls: str = TlsMode.OFF

    @property
    def stamp(self) -> Stamp:
        # Left out when off, since running processes carry this digest and it must not change.
        tls = [] if self.tls == TlsMode.OFF else [self.tls]
        content = json.dumps([self.version, choices.stamped(self.options), *tls], sort_keys=True)
        return Stamp(hashlib.sha256(content.encode()).hexdigest()[:12], self.generation)

    def is_met_by(self, running: Stamp | None) -> bool:
        return (
            running is not None
            and running.digest == self.stamp.digest
            and running.generation >= self.generation
        )
