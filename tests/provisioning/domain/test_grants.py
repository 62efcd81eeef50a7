import pytest

from controlplane.refusals import Refusal
from provisioning.domain.grants import Grant, checked_databases, names_in
from provisioning.drivers import roles


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ([], []),
        (["shop"], []),
        (["b", " a\u200b", "b", '"shop"'], ["a", "b", "shop"]),
        (["a", " * "], ["*"]),
        (["Übersicht"], ["Übersicht"]),
    ],
)
def test_names_are_stored_in_one_form(typed, stored):
    assert checked_databases(typed, "shop") == stored


@pytest.mark.parametrize(
    "name",
    [
        "",
        "a.b",
        "a b",
        "a/b",
        "a$",
        "a*",
        "x" * 64,
        "ü" * 32,
        "admin",
        "Local",
        "changeover_canary+x",
        "SHOP",
    ],
)
def test_a_name_that_mongodb_cannot_have_or_keeps_for_itself_is_refused(name):
    with pytest.raises(Refusal) as refusal:
        checked_databases([name], "shop")
    assert (refusal.value.code, refusal.value.field) == ("invalid_database", "databases")


@pytest.mark.parametrize("databases", [(), ("*",), ("a", "shop")])
@pytest.mark.parametrize(("writes", "is_admin"), [(False, False), (True, False), (True, True)])
def test_a_grant_is_read_back_from_its_roles(writes, is_admin, databases):
    grant = Grant(writes, is_admin, databases)
    assert roles.grant_in([role.reference for role in roles.roles_for(grant, "shop")], "shop") == grant


@pytest.mark.parametrize(
    "typed",
    [
        "sales billing",
        "sales;\r\nbilling,",
        "[ 'sales', 'billing' ]",
        '["sales","billing"]',
        "sales\N{FULLWIDTH COMMA}billing",
        "sales,\N{ZERO WIDTH SPACE} billing",
    ],
)
def test_a_list_of_names_is_read_as_it_is_typed_or_pasted(typed):
    assert names_in(typed) == ["sales", "billing"]
