import io
import tarfile
from pathlib import Path

import pytest

from controlplane.home import Home
from controlplane.refusals import Refusal
from provisioning.drivers import install, tarballs
from provisioning.drivers.programs import Release, mongod_path
from tests.support.downloads import serving, tarball_of

GOOD = tarball_of({"mongodb/bin/mongod": "x"})


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    home.create()
    return home


def refusal_of(home, release):
    with pytest.raises(Refusal) as refused:
        install.install_now(home, release, print)
    assert [path.name for path in home.programs.rglob("*")] == ["builds"]
    return str(refused.value)


@pytest.mark.parametrize("name", ["mongodb-linux/bin/mongod", "./mongodb-linux/bin/mongod", "bin/mongod"])
def test_mongod_is_found_with_or_without_a_top_folder(home, name):
    with serving(tarball_of({name: "x"})) as download:
        install.install_now(home, download.release("8.0.30"), print)
    assert mongod_path(home, "8.0.30").read_text() == "x"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"<html>Log in</html>", "not a complete tar archive"),
        (GOOD[: len(GOOD) // 2], "not a complete tar archive"),
        (tarball_of({"mongodb/README": "x"}), "holds no bin/mongod"),
        (tarball_of({"mongodb/bin/mongod": "x", "../../../escaped": "x"}), "escaped is not safe to unpack"),
    ],
    ids=["page", "cut short", "no mongod", "outside its folder"],
)
def test_a_bad_tarball_leaves_nothing_behind(home, body, cause):
    with serving(body) as download:
        assert cause in refusal_of(home, download.release("8.0.30"))


@pytest.mark.parametrize("absolute", [True, False])
def test_a_link_cannot_lead_out_of_the_folder(home, absolute):
    outside = home.members if absolute else Path("../../../../members")
    with serving(tarball_of({"bin/mongod": "x", "lib": outside, "lib/escaped": "x"})) as download:
        assert "lib is not safe to unpack" in refusal_of(home, download.release("8.0.30"))
    assert not list(home.members.iterdir())


def test_an_absolute_name_stays_inside_the_folder(home):
    with serving(tarball_of({"bin/mongod": "x", f"{home.members}/escaped": "x"})) as download:
        install.install_now(home, download.release("8.0.30"), print)
    assert not list(home.members.iterdir())


@pytest.mark.parametrize("limit", ["MAX_TARBALL_MB", "MAX_UNPACKED_MB", "MAX_ENTRIES"])
def test_a_tarball_past_a_limit_is_refused(home, monkeypatch, limit):
    monkeypatch.setattr(install if hasattr(install, limit) else tarballs, limit, 0)
    with serving(GOOD) as download:
        assert " than " in refusal_of(home, download.release("8.0.30"))


def test_a_missing_download_is_reported_without_its_address(home):
    with serving(GOOD) as download:
        download.status = 404
        assert refusal_of(home, download.release("8.0.30")) == "The download was answered with 404."


def test_a_folder_that_has_gone_is_reported(home):
    release = Release("8.0.30", "folder", folder=str(home.root / "gone"))
    assert "neither bin/mongod nor mongod" in refusal_of(home, release)


def test_links_among_libraries_are_kept_by_a_python_without_unpacking_filters(home, monkeypatch):
    monkeypatch.delattr(tarfile, "data_filter", raising=False)
    files = {"m/lib/a.so": Path("../lib/a.so.1"), "m/lib/a.so.1": "library", "m/bin/mongod": "x"}
    with serving(tarball_of(files)) as download:
        install.install_now(home, download.release("8.0.30"), print)
    assert (home.programs / "mongodb-8.0.30/lib/a.so").read_text() == "library"


@pytest.mark.parametrize(
    "links",
    [
        {"m/out": "../../../.."},
        {"m/here": ".", "m/out": "here/../.."},
        {"m/up": "../../../..", "m/up/planted": "x"},
        {"m/loop": "loop"},
        # Inside the tarball, but not once its top folder is gone.
        {"m/out": "../other"},
    ],
)
def test_no_chain_of_links_leads_out(home, links):
    files = {"m/bin/mongod": "x"} | {name: Path(target) for name, target in links.items()}
    with serving(tarball_of(files)) as download:
        assert "is not safe to unpack" in refusal_of(home, download.release("8.0.30"))


@pytest.mark.parametrize("kind", [tarfile.LNKTYPE, tarfile.FIFOTYPE, tarfile.CHRTYPE])
def test_a_special_file_or_a_hard_link_to_the_outside_is_refused(home, kind):
    (outside := home.root / "outside").touch()
    entry, packed = tarfile.TarInfo("bin/mongod"), io.BytesIO()
    entry.type, entry.linkname = kind, str(outside)
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(entry)
    with serving(packed.getvalue()) as download:
        assert "is not safe to unpack" in refusal_of(home, download.release("8.0.30"))
