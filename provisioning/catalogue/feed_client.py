"""Downloads and parses the release feed, which has the format of MongoDB's full.json. Nothing is stored."""

import re
import time
from dataclasses import dataclass

import httpx
import msgspec

from controlplane.refusals import Refusal
from controlplane.text import one_line
from provisioning.domain import systems, versions
from provisioning.domain.sizes import MEGABYTE
from provisioning.models.catalogue import OfficialBuild

MAX_MB = 200
# Bounds the memory of parsing, which the size alone does not: an object can be two bytes.
MAX_OBJECTS = 2_000_000
MAX_RELEASES = 3000
MAX_BUILDS = 100
MAX_URL_LENGTH = 500
SILENCE_SECONDS, DEADLINE_SECONDS = 20, 300
# The Community edition for one Linux distribution. `base` is for macOS and Windows.
EDITION = "targeted"
MONGODB_HOSTS = re.compile(r"([a-z0-9-]+\.)+mongodb\.(org|com)")
LOOPBACK_HOSTS = {"127.0.0.1", "::1", "localhost"}


class _Archive(msgspec.Struct):
    url: str | None = None
    sha256: str | None = None


class _Download(msgspec.Struct):
    edition: str | None = None
    target: str | None = None
    arch: str | None = None
    archive: _Archive | None = None


class _Entry(msgspec.Struct):
    version: str
    # Parsed only for the series that we run, so that an oddity from 2009 cannot stop today's patch.
    downloads: msgspec.Raw = msgspec.Raw(b"[]")
    development_release: bool | None = None
    release_candidate: bool | None = None


class _Feed(msgspec.Struct):
    versions: list[_Entry]


@dataclass(frozen=True)
class Listed:
    version: str
    is_final: bool
    # By system. Only those with a SHA-256.
    builds: dict[str, OfficialBuild]


def read(url: str) -> list[Listed]:
    """Returns the releases of the series that we can run, oldest first. Refuses a feed that is unsound."""
    try:
        return _parse(_download(url), url)
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise _refusal(f"could not be fetched: {one_line(str(error))[:200].rstrip('.')}") from None


def is_trusted(url: str, feed_url: str) -> bool:
    """Whether the feed may send us to that address: one on its own host, or one of MongoDB's over HTTPS."""
    try:
        given, feed = httpx.URL(url), httpx.URL(feed_url)
        hosts = {given.host, feed.host}
    except (httpx.InvalidURL, UnicodeError):
        return False
    if given.userinfo or len(url) > MAX_URL_LENGTH:
        return False
    if len(hosts) == 1 or hosts <= LOOPBACK_HOSTS:
        return given.scheme in ("https", feed.scheme)
    return given.scheme == "https" and bool(MONGODB_HOSTS.fullmatch(given.host))


def _download(url: str) -> bytearray:
    def check_redirect(request: httpx.Request) -> None:
        if request.url != httpx.URL(url) and not is_trusted(str(request.url), url):
            raise _refusal("redirects to another host, or from HTTPS to HTTP")

    deadline, body, objects = time.monotonic() + DEADLINE_SECONDS, bytearray(), 0
    with httpx.Client(headers={"Accept-Encoding": "identity"}, timeout=SILENCE_SECONDS) as client:
        request = client.build_request("GET", url)
        # By hand, since httpx reads a redirect's whole body, whatever its size.
        for _ in range(5):
            check_redirect(request)
            response = client.send(request, stream=True)
            if not response.next_request:
                break
            request = response.next_request
            response.close()
        if response.status_code != httpx.codes.OK:
            raise _refusal(f"was answered with HTTP status {response.status_code}")
        # Raw, so that a small download cannot inflate to a huge one.
        for chunk in response.iter_raw():
            body += chunk
            objects += chunk.count(b"{")
            if len(body) > MAX_MB * MEGABYTE or objects > MAX_OBJECTS:
                raise _refusal(f"is larger than {MAX_MB} MB or {MAX_OBJECTS:,} JSON objects")
            if time.monotonic() > deadline:
                raise _refusal(f"did not arrive within {DEADLINE_SECONDS} s")
    return body


def _parse(body: bytearray, url: str) -> list[Listed]:
    try:
        text = memoryview(body)[3 if body.startswith(b"\xef\xbb\xbf") else 0 :]
        entries = [each for each in msgspec.json.decode(text, type=_Feed).versions if _can_run(each.version)]
        if len(entries) > MAX_RELEASES:
            raise _refusal(f"lists more than {MAX_RELEASES:,} releases")
        listed = {entry.version: _listed(entry, url) for entry in entries}
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise _refusal(f"is not in the format of MongoDB's full.json: {str(error)[:200]}") from None
    if not any(release.builds for release in listed.values()):
        raise _refusal(f"lists no Community build for Linux with a SHA-256, from {versions.OLDEST} on")
    return [listed[version] for version in sorted(listed, key=versions.sort_key)]


def _can_run(version: str) -> bool:
    if not versions.is_release(version) or version != versions.without_zeros(version):
        return False
    series = versions.Series.of(version)
    return series >= versions.OLDEST and not series.is_atlas_only


def _listed(entry: _Entry, feed_url: str) -> Listed:
    builds: dict[str, OfficialBuild] = {}
    downloads = msgspec.json.decode(entry.downloads, type=list[_Download] | None) or []
    # Of rhel90 and rhel93, the first runs on more hosts.
    for download in sorted(downloads, key=lambda each: each.target or ""):
        archive = download.archive or _Archive()
        if download.edition != EDITION or not (download.target and download.arch and archive.url):
            continue
        if not is_trusted(archive.url, feed_url):
            raise _refusal(f"puts a build of {entry.version} at an address that is not its own or MongoDB's")
        if re.fullmatch(r"[0-9a-f]{64}", sha256 := (archive.sha256 or "").strip().lower()):
            system = systems.of_build(download.target, download.arch)
            builds.setdefault(system, {"url": archive.url, "sha256": sha256})
    if len(builds) > MAX_BUILDS:
        raise _refusal(f"lists more than {MAX_BUILDS} builds of {entry.version}")
    is_early = entry.development_release or entry.release_candidate or versions.is_candidate(entry.version)
    return Listed(entry.version, not is_early, builds)


def _refusal(cause: str) -> Refusal:
    return Refusal("bad_feed", f"The release feed {cause}.")
