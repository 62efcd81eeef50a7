"""Version numbers, as MongoDB writes them and as people type them."""

import re
import unicodedata
from dataclasses import dataclass

from controlplane.text import bare

_NUMBER = re.compile(r"(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4})(?:-rc(\d{1,3}))?)?", re.ASCII)
_FINAL = 9999


@dataclass(frozen=True, order=True)
class Series:
    """A release series, such as 8.0. A feature compatibility version (FCV) is always a series."""

    major: int
    minor: int

    @classmethod
    def of(cls, version: str) -> "Series":
        major, minor, *_ = version.split(".")
        return cls(int(major), int(minor))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"

    @property
    def is_atlas_only(self) -> bool:
        """Whether it is a rapid release. Minor releases are supported on one's own servers from 8.2 on."""
        return self.minor > 0 and self < Series(8, 2)

    def reads(self, fcv: "Series") -> bool:
        """Whether a binary of this series starts on data at that FCV. Otherwise it exits with 62."""
        if self.minor == 0:
            return fcv in (self, Series(self.major - 1, 0), Series(self.major - 1, 3))
        return fcv in (self, Series(self.major, 0), Series(self.major, self.minor - 1))


OLDEST, NEWEST_KNOWN = Series(6, 0), Series(9, 0)


def tidy(typed: str) -> str | None:
    """Normalizes `v8.0.23`, `MongoDB 8.0` and the like to a release or series. None if it is neither."""
    text = bare(unicodedata.normalize("NFKC", typed)).lower()
    text = re.sub(r"^(?:(?:mongodb|db|version)\s*)*[vr]?|\.x$|[.,;]$", "", text)
    return text if _NUMBER.fullmatch(text) else None


def without_zeros(version: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", version)


def is_release(version: str) -> bool:
    return bool(_NUMBER.fullmatch(version)) and version.count(".") == 2


def is_candidate(version: str) -> bool:
    return "-rc" in version


def sort_key(version: str) -> str:
    """Returns a key that sorts 8.0.9 before 8.0.23, and a release candidate before its release."""
    match = _NUMBER.fullmatch(version)
    if not match:
        raise ValueError(f"{version} is not a version")
    major, minor, patch, candidate = match.groups()
    return ".".join(f"{int(part):04}" for part in (major, minor, patch or 0, candidate or _FINAL))
