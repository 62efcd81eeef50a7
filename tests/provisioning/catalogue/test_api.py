import pytest
from django.conf import settings

from controlplane.accounts.models import Event
from provisioning.catalogue.versions import release_of
from provisioning.drivers.install import install_now
from provisioning.drivers.programs import build_of, is_installed
from provisioning.models import Database, Deployment, Member, Operation, Plan, Version

VERSIONS = "/api/v1/versions/"
SHA = "0123456789abcdef" * 4
URL = "https://downloads.example.com/mongodb-linux-x86_64-8.0.30.tgz"
TARBALL = {"version": "8.0.30", "url": URL, "sha256": SHA}


@pytest.fixture
def api(api_as, operator):
    return api_as(operator)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "mongod").touch(mode=0o755)
    return tmp_path


def catalogue():
    return list(Version.objects.values())


def defaults():
    return [row.version for row in Version.objects.filter(is_default=True)]


def test_everyone_logged_in_reads_versions_in_order_and_plans(api, api_as, viewer):
    api.post(VERSIONS, {"version": "8.0.9"})
    client = api_as(viewer)
    listed = [row["version"] for row in client.get(VERSIONS).json()["results"]]
    assert listed == ["6.0.12", "6.0.16", "7.0.34", "8.0.9", "8.0.23", "8.3.7"]
    assert {"single", "production", "large"} <= {
        row["slug"] for row in client.get("/api/v1/plans/").json()["results"]
    }
    assert client.get("/api/v1/plans/production/").json()["members"] == [{}, {}, {}]


def test_only_operators_see_where_a_version_comes_from(api, api_as, owner):
    api.post(VERSIONS, TARBALL)
    assert api.get(f"{VERSIONS}v8.0.30/").json()["url"] == URL
    assert not {"url", "sha256", "folder"} & set(api_as(owner).get(f"{VERSIONS}8.0.30/").json())


@pytest.mark.parametrize(("who", "status"), [("owner", 403), ("viewer", 403), ("outsider", 403), (None, 401)])
def test_only_operators_edit(request, api_as, who, status):
    client, before = api_as(who and request.getfixturevalue(who)), catalogue()
    assert client.post(VERSIONS, {"version": "8.0.30"}).status_code == status
    assert client.patch(f"{VERSIONS}7.0.34/", {"is_default": True}).status_code == status
    assert client.delete(f"{VERSIONS}7.0.34/").status_code == status
    assert catalogue() == before


@pytest.mark.parametrize("route", [VERSIONS, f"{VERSIONS}8.0.23/", "/api/v1/plans/", "/api/v1/plans/single/"])
def test_nobody_reads_without_a_token(api_as, route):
    assert api_as(None).get(route).status_code == 401


@pytest.mark.parametrize("who", ["operator", "owner", "viewer", "outsider"])
def test_every_role_reads_every_route(request, api_as, who):
    client = api_as(request.getfixturevalue(who))
    for route in (VERSIONS, f"{VERSIONS}8.0.23/", "/api/v1/plans/", "/api/v1/plans/single/"):
        assert client.get(route).status_code == 200


@pytest.mark.parametrize("version", ["9.9.9", "8.0", "latest", "%00"])
def test_what_is_not_in_the_catalogue_is_a_404(api, version):
    assert api.get(f"{VERSIONS}{version}/").status_code == 404
    assert api.patch(f"{VERSIONS}{version}/", {}).status_code == 404
    assert api.delete(f"{VERSIONS}{version}/").status_code == 404


@pytest.mark.parametrize(
    "pasted",
    [
        SHA.upper(),
        f"{SHA}  mongodb-linux-x86_64-8.0.30.tgz\r\n",
        f"{SHA} *mongodb.tgz",
        f"SHA2-256(mongodb.tgz)= {SHA}",
        f"sha256:{SHA}",
        f'\ufeff"{SHA}"',
    ],
)
def test_a_tarball_is_taken_as_pasted(api, pasted):
    response = api.post(VERSIONS, {"version": " v8.0.30", "url": f" <{URL}>\n", "sha256": pasted})
    assert response.status_code == 201
    assert response.json().items() >= (TARBALL | {"source": "tarball", "channel": "stable"}).items()


@pytest.mark.parametrize(
    ("suffix", "stored"), [("", ""), ("/ ", ""), ("/bin", "bin"), ("/bin/mongod", "bin")]
)
def test_a_folder_is_taken_as_pasted(api, folder, suffix, stored):
    added = api.post(VERSIONS, {"version": "8.0.30", "folder": f"{folder}{suffix}"}).json()
    assert (added["source"], added["folder"]) == ("folder", str(folder / stored))


@pytest.mark.parametrize(
    ("body", "code", "field"),
    [
        ({"version": "8.2"}, "bad_version", "version"),
        ({"version": "../../x"}, "bad_version", "version"),
        ({"version": "4.2.1"}, "bad_version", "version"),
        ({"version": "8.0.023"}, "version_exists", "version"),
        ({"version": "8.2.0-rc1", "channel": "stable"}, "candidate_not_stable", "channel"),
        ({"version": "8.2.0-rc1", "is_default": True}, "unfit_default", "is_default"),
        ({"version": "8.0.30", "chanel": "stable"}, "unknown_field", "chanel"),
        ({"version": "8.0.30", "url": URL}, "required", "sha256"),
        ({"version": "8.0.30", "source": "folder"}, "required", "folder"),
        ({"version": "8.0.30", "folder": "opt/mongodb"}, "bad_folder", "folder"),
        ({"version": "8.0.30", "folder": "~no-such-user/mongodb"}, "bad_folder", "folder"),
        ({"version": "8.0.30", "folder": "/no/such/folder"}, "bad_folder", "folder"),
        ({"version": "8.0.30", "folder": "/" + "x" * 400}, "bad_folder", "folder"),
        (TARBALL | {"sha256": SHA[1:]}, "bad_checksum", "sha256"),
        (TARBALL | {"sha256": SHA * 2}, "bad_checksum", "sha256"),
        (TARBALL | {"sha256": f"{SHA} a.tgz\n{SHA[::-1]} b.tgz"}, "bad_checksum", "sha256"),
        (TARBALL | {"url": "file:///srv/mongodb.tgz"}, "bad_url", "url"),
        (TARBALL | {"url": "https://me:secret@example.com/a.tgz"}, "bad_url", "url"),
        (TARBALL | {"url": f"{URL}.sha256"}, "bad_url", "url"),
        (TARBALL | {"url": URL + "x" * 500}, "too_long", "url"),
        (TARBALL | {"folder": "/opt"}, "mixed_sources", "folder"),
        (TARBALL | {"source": "conda-forge"}, "mixed_sources", "url"),
    ],
)
def test_a_version_that_cannot_work_is_refused(api, body, code, field):
    before = catalogue()
    response = api.post(VERSIONS, body)
    assert response.status_code == (409 if code == "version_exists" else 400)
    assert (response.json()["code"], response.json()["errors"][0]["attr"]) == (code, field)
    assert catalogue() == before
    assert not Event.objects.filter(kind__startswith="version.").exists()


def test_a_release_candidate_is_experimental(api):
    assert api.post(VERSIONS, {"version": "8.2.0-RC1"}).json()["channel"] == "experimental"


def test_the_default_moves(api):
    api.patch(f"{VERSIONS}7.0.34/", {"is_default": True})
    assert defaults() == ["7.0.34"]
    api.post(VERSIONS, {"version": "8.0.30", "is_default": True})
    assert defaults() == ["8.0.30"]


@pytest.mark.parametrize(
    ("version", "change"),
    [
        ("8.0.23", {"is_default": False}),
        ("8.0.23", {"channel": "withdrawn"}),
        ("8.0.23", {"warning": "Slow."}),
        ("6.0.16", {"is_default": True}),
        ("8.3.7", {"is_default": True, "channel": "experimental"}),
    ],
)
def test_there_is_always_one_stable_default_without_a_warning(api, version, change):
    before = catalogue()
    assert api.patch(f"{VERSIONS}{version}/", change).status_code == 400
    assert api.delete(f"{VERSIONS}8.0.23/").status_code == 409
    assert catalogue() == before


def test_a_new_source_replaces_the_old_one_whole(api, folder):
    api.post(VERSIONS, TARBALL)
    route = f"{VERSIONS}8.0.30/"
    assert api.patch(route, {"sha256": SHA[::-1]}).json()["url"] == URL
    moved = api.patch(route, {"folder": str(folder)}).json()
    assert (moved["source"], moved["url"], moved["sha256"]) == ("folder", "", "")
    assert api.patch(route, {"source": "conda-forge"}).json()["folder"] == ""


@pytest.mark.parametrize("use", ["version", "previous_version", "wanted_version", "operation"])
def test_a_version_in_use_keeps_its_place_and_its_source(api, team, folder, use):
    fields = {"version": "7.0.34"} | ({use: "8.3.7"} if use in ("version", "previous_version") else {})
    deployment = Deployment.objects.create(team=team, topology="standalone", **fields)
    if use == "wanted_version":
        Member.objects.create(deployment=deployment, number=0, wanted_version="8.3.7")
    if use == "operation":
        database = Database.objects.create(
            team=team, deployment=deployment, plan=Plan.objects.first(), name="a"
        )
        Operation.objects.create(
            team=team, database=database, deployment=deployment, params={"version": "8.3.7"}
        )
    route = f"{VERSIONS}8.3.7/"
    assert api.delete(route).json()["code"] == "version_in_use"
    assert api.patch(route, {"folder": str(folder)}).status_code == 409
    assert api.patch(route, {"channel": "withdrawn", "source": "conda-forge"}).status_code == 200

    Deployment.objects.update(state="deleted")
    assert api.delete(route).status_code == 204


def test_a_database_that_could_not_be_created_does_not_keep_a_wrong_checksum_in_place(api, team):
    api.post(VERSIONS, TARBALL)
    Deployment.objects.create(team=team, topology="standalone", version="8.0.30", state="failed")
    assert api.patch(f"{VERSIONS}8.0.30/", {"sha256": SHA[::-1]}).json()["sha256"] == SHA[::-1]


def test_deleting_a_version_removes_its_copy_and_leaves_the_original(
    api, folder, django_capture_on_commit_callbacks
):
    api.post(VERSIONS, {"version": "8.0.30", "folder": str(folder)})
    release = release_of("8.0.30")
    install_now(settings.HOME, release, print)
    assert is_installed(settings.HOME, release)
    with django_capture_on_commit_callbacks(execute=True):
        api.delete(f"{VERSIONS}8.0.30/")
    assert not build_of(settings.HOME, release).folder.exists()
    assert (folder / "bin" / "mongod").exists()


def test_every_edit_is_an_event_for_operators(api, operator):
    api.post(VERSIONS, TARBALL)
    for _ in range(2):
        api.patch(f"{VERSIONS}8.0.30/", {"channel": "withdrawn", "warning": " Loses\nwrites. "})
    api.delete(f"{VERSIONS}8.0.30/")
    events = Event.objects.filter(kind__startswith="version.", actor=operator, team=None).order_by("id")
    assert [event.message for event in events] == [
        "Added MongoDB 8.0.30 (tarball) to the catalogue, as stable.",
        'Changed MongoDB 8.0.30 in the catalogue: now withdrawn; warning "Loses writes.".',
        "Deleted MongoDB 8.0.30 from the catalogue.",
    ]
