import pytest

from provisioning.domain.discovery import Application, Connections, still_looking

SHOP = Application("10.0.0.5", "shop", "nodejs")


@pytest.mark.parametrize(
    ("known", "restarted", "is_looking"),
    [
        (Connections(total=40, monitors=3), Connections(total=6, monitors=3), False),
        (Connections(total=40, monitors=3), Connections(total=50, monitors=2), True),
        (Connections(total=4), Connections(total=4), False),
        (Connections(total=4), Connections(total=3), True),
        (Connections(total=1), None, True),
        (None, Connections(total=1), False),
        (None, None, False),
    ],
)
def test_each_client_of_an_application_has_to_find_the_member(known, restarted, is_looking):
    here, there = ({SHOP: connections} if connections else {} for connections in (known, restarted))
    assert still_looking(here, there) == [SHOP] * is_looking
