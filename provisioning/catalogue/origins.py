"""Parses and validates the source of a version's binaries, as an operator pastes it."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from django.core.exceptions import ValidationError
from django.core.validators import URLValidator

from controlplane.refusals import Refusal
from controlplane.text import bare
from provisioning.drivers.programs import Release, mongod_in
from provisioning.models.catalogue import Source

NEEDS: dict[str, tuple[str, ...]] = {
    Source.CONDA_FORGE: (),
    Source.OFFICIAL: (),
    Source.TARBALL: ("url", "sha256"),
    Source.FOLDER: ("folder",),
}
LABELS = {"url": "URL", "sha256": "SHA-256", "folder": "folder"}
MAX_LENGTH = 500


def with_origin(release: Release, typed: Mapping[str, str]) -> Release:
    """Returns the release with any given `source`, `url`, `sha256` and `folder` applied."""
    given = {name: bare(typed[name]) for name in LABELS if name in typed}
    source = typed.get("source") or _implied_source(given) or release.source
    values = {name: getattr(release, name) if source == release.source else "" for name in LABELS}
    for name, text in given.items():
        if text and name not in NEEDS[source]:
            raise Refusal(
                "mixed_sources", f"A version from {_named(source)} takes no {LABELS[name]}.", field=name
            )
        if text != values[name]:
            values[name] = text and {"url": _url, "sha256": _sha256, "folder": _folder}[name](text)
    for name in NEEDS[source]:
        if not values[name]:
            raise Refusal(
                "required", f"A version from {_named(source)} needs its {LABELS[name]}.", field=name
            )
    return replace(release, source=str(source), **values)


def _implied_source(given: dict[str, str]) -> str | None:
    for source, needs in NEEDS.items():
        if any(map(given.get, needs)):
            return source
    return Source.CONDA_FORGE if len(given) == len(LABELS) else None


def _named(source: str) -> str:
    if source == Source.OFFICIAL:
        return "the release feed"
    return source if source == Source.CONDA_FORGE else f"a {source}"


def _url(text: str) -> str:
    url = text.strip("<>")
    try:
        URLValidator(["http", "https"])(url)
    except ValidationError:
        raise Refusal(
            "bad_url", "Give the tarball's full URL, starting with https://.", field="url"
        ) from None
    if "@" in url.split("/")[2]:
        raise Refusal(
            "bad_url",
            "The URL is stored as plain text, so it cannot hold a username or password.",
            field="url",
        )
    if url.endswith((".sha256", ".sig")):
        raise Refusal(
            "bad_url", "This is the address of a checksum or signature, not of the tarball.", field="url"
        )
    return _bounded(url, "url")


def _sha256(text: str) -> str:
    """Extracts the checksum, which may be in a line from sha256sum, openssl or a .sha256 file."""
    found = set(re.findall(r"(?<![0-9a-z])[0-9a-f]{64}(?![0-9a-z])", text.lower()))
    if len(found) != 1:
        cause = "This holds several checksums" if found else "A SHA-256 is 64 hexadecimal digits"
        raise Refusal(
            "bad_checksum", f"{cause}. Paste the one in the tarball's .sha256 file.", field="sha256"
        )
    return found.pop()


def _folder(text: str) -> str:
    folder = Path(os.path.expanduser(_bounded(text, "folder")))  # noqa: PTH111 - Path's raises for ~nobody-known
    if not folder.is_absolute():
        raise Refusal("bad_folder", "Give the folder's absolute path, starting with /.", field="folder")
    try:
        if folder.name == "mongod" and folder.is_file():
            folder = folder.parent
        found = mongod_in(folder)
    except OSError as error:
        raise Refusal("bad_folder", f"Cannot read {folder}: {error.strerror}.", field="folder") from None
    if not found:
        raise Refusal("bad_folder", f"{folder} holds neither bin/mongod nor mongod.", field="folder")
    if not os.access(found, os.R_OK | os.X_OK):
        raise Refusal("bad_folder", f"{found} is not executable.", field="folder")
    return _bounded(str(folder), "folder")


def _bounded(text: str, field: str) -> str:
    if len(text) > MAX_LENGTH:
        raise Refusal("too_long", f"The {LABELS[field]} is longer than {MAX_LENGTH} characters.", field=field)
    return text
