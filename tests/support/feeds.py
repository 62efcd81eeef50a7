"""A release feed on loopback, in the format of MongoDB's full.json."""

import hashlib
import json
import tarfile
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler

from provisioning.drivers.programs import this_system
from tests.support.downloads import mongod_script, tarball_of
from tests.support.local_server import LocalServer
from tests.support.programs import shared_mongod

DEBIAN, UBUNTU_ON_ARM = "debian12-x86_64", "ubuntu2404-aarch64"


class Feed:
    def __init__(self, folder):
        self.folder, self.origin = folder, ""
        self.releases, self.requests, self.redirects = {}, [], {}

    @property
    def url(self):
        return f"{self.origin}/full.json"

    def publish(self, version, systems=(DEBIAN,), *, tarball=None, archive=None, **fields):
        """Each system gets a tarball of its own, whose mongod only says its version, unless one is given."""
        downloads = []
        for system in systems:
            target, _, arch = system.rpartition("-")
            if not (path := tarball):
                path = self.folder / f"mongodb-linux-{arch}-{target}-{version}.tgz"
                files = {"mongodb/bin/mongod": mongod_script(version), "mongodb/README": system}
                if not path.exists():
                    path.write_bytes(tarball_of(files))
            with path.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            own = {"url": f"{self.origin}/{path.name}", "sha1": "0" * 40, "sha256": sha256} | (archive or {})
            paid = {"url": f"{self.origin}/enterprise.tgz", "sha256": "e" * 64}
            downloads += [
                {"arch": arch, "target": target, "edition": edition, "archive": where, "packages": []}
                for edition, where in (("enterprise", paid), ("targeted", own))
            ]
        source = {"edition": "source", "archive": {"url": f"{self.origin}/src.tgz", "sha256": "5" * 64}}
        self.releases[version] = {
            "version": version,
            "date": "01/01/2026",
            "githash": "0" * 40,
            "production_release": "-" not in version,
            "release_candidate": "-rc" in version,
            "development_release": "-" in version,
            "downloads": [*downloads, source],
        } | fields
        self.write(json.dumps({"versions": list(self.releases.values())[::-1]}).encode())

    def publish_real(self, version):
        """Packs conda-forge's build for this host's system, with its libraries and their links."""
        build, path = shared_mongod(version).resolve().parents[1], self.folder / f"real-{version}.tgz"
        with tarfile.open(path, "w:gz", compresslevel=0) as archive:
            for file in (build / "bin" / "mongod", *build.glob("lib/*.so*")):
                archive.add(file, f"mongodb-linux-{version}/{file.relative_to(build)}")
        self.publish(version, [this_system()], tarball=path)

    def write(self, body):
        (self.folder / "full.json").write_bytes(body)


@contextmanager
def serving_feed(folder):
    folder.mkdir()
    feed = Feed(folder)

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *args):
            super().__init__(*args, directory=folder)

        def do_GET(self):
            feed.requests.append(self.path)
            if self.path in feed.redirects:
                self.send_response(302)
                self.send_header("Location", feed.redirects[self.path])
                self.end_headers()
                return
            with suppress(OSError):
                super().do_GET()

        def log_message(self, *_):
            pass

    with LocalServer(Handler) as server:
        feed.origin = server.origin
        yield feed
