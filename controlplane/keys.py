"""The two keys that every host of an installation holds, and how they get to a new one."""

import hashlib
import re
from dataclasses import dataclass, field

from django.conf import settings

from controlplane.encryption import current_key
from controlplane.files import write_atomically
from controlplane.home import Home
from controlplane.refusals import Refusal
from controlplane.text import bare

PREFIX = "changeover-keys"


@dataclass(frozen=True)
class Keys:
    secret: str = field(repr=False)
    encryption: str = field(repr=False)

    @classmethod
    def of_this_home(cls) -> "Keys":
        return cls(settings.SECRET_KEY, current_key())

    @classmethod
    def parse(cls, text: str) -> "Keys":
        """Reads the keys from text, ignoring what a remote shell prints around them."""
        if not (found := re.search(rf"{PREFIX}:([0-9a-f]{{64}}):([0-9a-f]{{64}})\b", bare(text).lower())):
            raise Refusal("invalid_keys", "--keys takes the line that `changeover keys` prints, whole.")
        return cls(found[1], found[2])

    @property
    def line(self) -> str:
        return f"{PREFIX}:{self.secret}:{self.encryption}"

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.line.encode()).hexdigest()

    def keep_in(self, home: Home) -> None:
        """Writes the keys to a home, for the processes that start from now on."""
        write_atomically(home.private / "secret.key", self.secret, durable=True)
        write_atomically(home.private / "encryption.key", self.encryption, durable=True)
