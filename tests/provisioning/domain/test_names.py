import pytest

from provisioning.domain.names import namespace_for


@pytest.mark.parametrize(
    ("name", "namespace"),
    [
        ("shop", "shop"),
        ("Café orders (EU)", "cafe_orders_eu"),
        ("a.b/$c", "a_b_c"),
        ("注文", "app"),
        ("Admin", "admin_db"),
        ("changeover canary", "changeover_canary_db"),
        ("x" * 64, "x" * 38),
    ],
)
def test_any_name_gives_a_namespace_that_mongodb_takes_and_does_not_use_itself(name, namespace):
    assert namespace_for(name) == namespace
