import pytest

from controlplane.home import Home
from provisioning.runtime import members
from tests.support.logs import ME


@pytest.fixture(autouse=True)
def home(settings, tmp_path, monkeypatch):
    settings.HOME = Home(tmp_path)
    settings.HOME.create()
    # As root, only `changeover up` makes the home's Unix user.
    monkeypatch.setattr(members, "member_user", lambda: ME)
    return settings.HOME


@pytest.fixture
def log(shop):
    """Of `shop`'s first member, for the test to write."""
    return members.mongod_of(shop.deployment.members.first()).log
