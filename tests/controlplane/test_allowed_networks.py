import pytest

from controlplane.refusals import Refusal
from controlplane.settings.copies import networks

NAME = "CHANGEOVER_EXAMPLE"


def test_networks_are_read_as_people_list_them(monkeypatch):
    monkeypatch.setenv(NAME, '"10.1.0.0/16, FD00::/8 192.168.0.7,"\r')
    assert networks(NAME) == ["10.1.0.0/16", "fd00::/8", "192.168.0.7/32"]


@pytest.mark.parametrize("typed", ["db.example.com", "10.1.2.3/8", "10.*"])
def test_anything_else_is_refused_by_name(monkeypatch, typed):
    monkeypatch.setenv(NAME, typed)
    with pytest.raises(Refusal, match=f"{NAME} must be a list of networks"):
        networks(NAME)
