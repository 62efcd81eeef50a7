"""Changeover as people install it: from a wheel, from a git URL, and with scripts/up."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

import pytest
from django.template.loader import get_template
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.fixtures.stack import BRISK
from tests.support.databases import Hosted
from tests.support.processes import UNPRIVILEGED
from tests.support.programs import shared_package
from tests.support.stack import CHECKOUT, Stack
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("package")

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
UV = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]
# Empty, so that nothing is found in the checkout.
OUTSIDE = BRISK | {"PYTHONPATH": ""}
TEMPLATES = sorted(
    str(path.relative_to(CHECKOUT / "templates")) for path in CHECKOUT.glob("templates/**/*.*")
)
PRINT_ORIGINS = """
import sys, django
from django.template.loader import get_template
django.setup()
for name in sys.argv[1:]:
    print(get_template(name).origin.name)
"""


def run(*command, **options):
    subprocess.run(command, check=True, timeout=900, umask=0o022, **options)


@pytest.fixture(scope="module")
def scratch():
    """Where another user can reach it."""
    with tempfile.TemporaryDirectory(prefix="changeover-package-", dir="/var/tmp") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture(scope="module")
def source(scratch):
    """What a commit of the checkout would hold."""
    ignored = [line.strip("/") for line in (CHECKOUT / ".gitignore").read_text().split()]
    ignore = shutil.ignore_patterns(".git", *ignored)
    return shutil.copytree(CHECKOUT, scratch / "source", symlinks=True, ignore=ignore)


@pytest.fixture(scope="module")
def wheel(source, scratch):
    run(*UV, "build", "--python", sys.executable, "--out-dir", scratch / "dist", source)
    return next((scratch / "dist").glob("*.whl"))


@pytest.fixture(scope="module")
def git_url(source, scratch):
    repository = shutil.copytree(source, scratch / "repository", symlinks=True)
    author = ["-c", "user.name=Tests", "-c", "user.email=tests@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Everything"]):
        run("git", *command, cwd=repository)
    return repository.as_uri()


def assert_serves_pages(stack):
    browser = stack.browser()
    for path in ("/", "/versions/", "/alerts/", "/runbook/", "/api/v1/docs/"):
        page = browser.get(path).raise_for_status().text
        files = re.findall(r'(?:href|src)="(/static/[^"]+)"', page)
        assert {browser.get(file).status_code for file in files} == {200}, path


def pins(name):
    lines = (CHECKOUT / name).read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"[a-z0-9-]+==[0-9][\w.]*", line)] == []
    return dict(line.split("==") for line in lines)


def test_the_requirements_pin_everything_and_name_no_registry():
    product, tests = pins("requirements.txt"), pins("requirements-dev.txt")
    for wanted, pinned in [
        (PROJECT["project"]["dependencies"], product),
        (PROJECT["dependency-groups"]["dev"], tests),
    ]:
        for requirement in map(Requirement, wanted):
            assert pinned[canonicalize_name(requirement.name)] in requirement.specifier
    assert product | tests == tests | product


@pytest.mark.real
def test_the_wheel_holds_every_file_of_every_app(source, wheel):
    apps = {marker.parent for marker in source.glob("*/__init__.py")} - {
        source / "tests",
        source / "benchmarks",
    }
    files = {str(path.relative_to(source)) for app in apps for path in app.rglob("*") if path.is_file()}
    files |= {f"controlplane/templates/{name}" for name in TEMPLATES}
    with zipfile.ZipFile(wheel) as packed:
        assert {name for name in packed.namelist() if ".dist-info/" not in name} == files


def test_the_checkout_loads_every_template_from_the_top_level_folder():
    assert "account/login.html" in TEMPLATES  # allauth has one too.
    for name in TEMPLATES:
        assert Path(get_template(name).origin.name).samefile(CHECKOUT / "templates" / name)
    assert [path for path in CHECKOUT.glob("[a-z]*/**/templates") if not path.is_symlink()] == []


@pytest.mark.real
@pytest.mark.parametrize("by_sdist", [True, False])
def test_an_installed_wheel_loads_every_template_from_inside_its_package(by_sdist, source, wheel, tmp_path):
    site = tmp_path / "site"
    # Given a folder, an installer builds the wheel straight from it, links and all.
    package = wheel if by_sdist else source
    run(*UV, "pip", "install", "--python", sys.executable, "--no-deps", "--target", site, package)
    env = os.environ | {
        "PYTHONPATH": str(site),
        "DJANGO_SETTINGS_MODULE": "controlplane.settings",
        "CHANGEOVER_HOME": str(tmp_path / "home"),
    }
    command = [sys.executable, "-c", PRINT_ORIGINS, *TEMPLATES]
    origins = subprocess.check_output(command, cwd=tmp_path, env=env, text=True, timeout=120).splitlines()
    assert origins == [str(site / "controlplane" / "templates" / name) for name in TEMPLATES]
    assert not (site / "templates").exists()


@pytest.mark.real
@pytest.mark.slow
def test_from_a_wheel_a_user_without_root_gets_from_an_empty_home_to_a_database(wheel, scratch):
    venv = scratch / "from-wheel"
    # The tests' own Python may be where only root can reach it. This one is also a newer release.
    run(shared_package("python", "3.13.*") / "python", "-m", "venv", "--without-pip", venv)
    # Without dependencies, so that a pin that is missing shows.
    options = ["--no-deps", "--link-mode=copy", "-r", CHECKOUT / "requirements.txt"]
    run(*UV, "pip", "install", "--python", venv, *options, wheel)
    run(*UV, "pip", "check", "--python", venv)
    user = UNPRIVILEGED.get("user", os.geteuid())
    run("chown", "--recursive", str(user), venv)

    with Stack(OUTSIDE, versions=None, program=venv / "bin" / "changeover", user=UNPRIVILEGED) as stack:
        assert "Installing Redis: fetched 1 of" in stack.log
        assert_serves_pages(stack)
        orders = [{"name": name, "plan": "single", "version": "7.0"} for name in ("first", "second")]
        started = [stack.api.post("databases/", json=order).json() for order in orders]

        def shows_progress():
            answer = stack.api.get(f"operations/{started[0]['id']}/")
            assert answer.json()["state"] in ("queued", "running"), answer.text
            return re.search(r"Installing MongoDB 7\.0\.34: fetch\w+ \d+", answer.text)

        until(shows_progress, timeout=300)
        for operation in started:
            assert stack.wait(operation, timeout=500)["state"] == "succeeded"
            [server] = Hosted(stack, operation["database"], operation["deployment"]).servers
            assert server.version == "7.0.34"
            assert (server.folder / "data").stat().st_uid == user
        [member] = stack.api.get(f"deployments/{started[0]['deployment']}/").json()["members"]
        assert (member["is_isolated"], "not run as root" in member["why_not_isolated"]) == (False, True)
        stack.down()
        assert server.process is None


@pytest.mark.real
@pytest.mark.slow
def test_pip_installs_it_from_a_git_url(git_url, scratch):
    venv = scratch / "from-git"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin" / "pip", "install", "--quiet", f"git+{git_url}")
    with Stack(OUTSIDE, program=venv / "bin" / "changeover") as stack:
        assert_serves_pages(stack)
        database = Hosted.create(stack, "7.0.34", "single")
        assert database.change("8.0.23")["state"] == "succeeded"
        assert database.versions == ["8.0.23"]


@pytest.mark.real
@pytest.mark.slow
def test_scripts_up_installs_once_in_a_fresh_clone_and_says_what_it_does(git_url, scratch):
    clone = scratch / "a clone"
    run("git", "clone", "--quiet", git_url, clone)
    with Stack(
        OUTSIDE, versions=None, program=clone / ".venv" / "bin" / "changeover", autostart=False
    ) as stack:
        stack.start(timeout=900, command=[clone / "scripts" / "up"])
        for progress in ("Making .venv", "  django==", "Installing Redis: "):
            assert progress in stack.log
        assert_serves_pages(stack)
        assert stack.stop() == 0
        earlier = stack.log
        stack.start(command=[clone / "scripts" / "up"])
        assert "Installing" not in stack.log.removeprefix(earlier)
    assert subprocess.check_output(["git", "status", "--short"], cwd=clone) == b""
