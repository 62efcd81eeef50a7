"""Real builds, packed as tarballs, from a feed on loopback. The namespace has no way out."""

import pytest

from controlplane.home import Home
from controlplane.refusals import Refusal
from provisioning.drivers import install, programs
from tests.fixtures.stack import BRISK
from tests.support import network
from tests.support.databases import Hosted
from tests.support.feeds import serving_feed
from tests.support.programs import shared_mongod
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_a_host_with_an_address_gets_patches_and_new_databases_the_newest(tmp_path):
    shared_mongod("6.0.16"), shared_mongod("8.0.23")
    env = BRISK | {"DATABASE_URL": "", "no_proxy": "127.0.0.1"}
    with (
        Stack(env, ["6.0.12"], autostart=False) as stack,
        network.switch(),
        serving_feed(tmp_path / "f") as feed,
    ):
        stack.env["CHANGEOVER_RELEASES_URL"] = feed.url
        stack.start(command=[stack.program, "up", "--address", network.SWITCH_ADDRESS])
        api = stack.api
        assert "404" in until(lambda: api.get("release-feed/").json()["error"])
        # conda-forge's newest builds play the patches, so the catalogue must not have them yet.
        api.post("versions/", json={"version": "8.0.1", "is_default": True}).raise_for_status()
        for version in ("6.0.16", "8.0.23"):
            api.delete(f"versions/{version}/").raise_for_status()
            feed.publish_real(version)
        api.post("release-feed/check/").raise_for_status()
        until(lambda: not api.get("release-feed/").json()["is_checking"])
        # The default moves once the host has tried the build, before any database asks for it.
        until(lambda: api.get("versions/8.0.23/").json()["is_default"], timeout=180)
        assert "/real-8.0.23.tgz" in feed.requests

        with Hosted.create(stack, "", "single") as new:
            assert new.versions == ["8.0.23"]
        with Hosted.create(stack, "6.0.12") as old:
            changed = old.change(old.deployment["update_available"])
            assert changed["state"] == "succeeded", changed["reason"]
            assert (old.versions, old.deployment["update_available"]) == (["6.0.16"] * 3, None)
        assert [path for path in feed.requests if "tgz" in path] == ["/real-8.0.23.tgz", "/real-6.0.16.tgz"]
        assert api.get("release-feed/").json()["notes"] == []


def test_a_host_without_an_official_build_of_8_0_takes_conda_forges_if_there_is_one(tmp_path):
    (home := Home(tmp_path)).create()
    install.install_now(home, programs.Release("8.0.23", "official"), print)
    assert programs.why_unrunnable(home, "8.0.23") is None
    with pytest.raises(Refusal, match=r"no official build of it .* conda-forge did not supply one"):
        install.install_now(home, programs.Release("8.0.999", "official"), print)
