import pytest

from provisioning.domain import choices
from provisioning.domain.allowed_options import Bounds, covers
from provisioning.domain.choices import AT_START, LIVE
from provisioning.domain.spec import Spec

OWN = {"net.maxIncomingConnections": 500}
SCANS, SCRIPTS = {"setParameter.notablescan": True}, {"security.javascriptEnabled": False}
SWITCH, NUMBER, WORD = Bounds("boolean"), Bounds("integer", 0, 60_000), Bounds("word", words=["Low", "5%"])


def test_only_a_choice_that_takes_a_restart_changes_the_stamp():
    plain = Spec("8.0.23", OWN).stamp
    assert Spec("8.0.23", OWN | {LIVE: SCANS}).stamp == plain
    assert Spec("8.0.23", OWN | {AT_START: SCRIPTS}).stamp != plain
    taken_back = choices.replaced(OWN | {AT_START: SCRIPTS}, None, {AT_START: {}})
    assert Spec("8.0.23", taken_back).stamp == plain


def test_operators_and_customers_replace_only_their_own_part():
    both = OWN | {LIVE: SCANS}
    assert choices.replaced(both, None, None) == both
    assert choices.replaced(both, {}, None) == {LIVE: SCANS}
    assert choices.replaced(both, None, {AT_START: SCRIPTS}) == OWN | {AT_START: SCRIPTS}
    assert choices.with_live(both | {AT_START: SCRIPTS}, {}) == OWN | {AT_START: SCRIPTS}


def test_the_server_gets_everything_and_an_operators_value_holds():
    options = {"setParameter.notablescan": False, LIVE: SCANS, AT_START: SCRIPTS}
    assert choices.flat(options) == {"setParameter.notablescan": False} | SCRIPTS


@pytest.mark.parametrize(
    ("bounds", "given", "value"),
    [
        *((SWITCH, given, True) for given in (True, "true", " On ", '"TRUE"')),
        *((SWITCH, given, False) for given in (False, "off")),
        *((NUMBER, given, 60_000) for given in (60_000, 60_000.0, "60,000", " '60000' ")),
        (NUMBER, 0, 0),
        (WORD, " LOW", "Low"),
        *((SWITCH, given, None) for given in (1, "maybe", [True], {})),
        *((NUMBER, given, None) for given in (True, -1, 60_001, 1.5, "1,5", "1e3", "9" * 5000, float("inf"))),
        (WORD, "6%", None),
    ],
)
def test_a_value_is_typed_and_bounded(bounds, given, value):
    read = bounds.read(given)
    assert (read, type(read)) == (value, type(value))


def test_a_series_covers_its_releases_and_a_release_only_itself():
    versions = ["7.0.3", "7.0.34", "8.0.99", "8.3.7"]
    assert [covers(["7.0.3", "8.0"], version) for version in versions] == [True, False, True, False]
