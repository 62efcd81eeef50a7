from provisioning.domain.route import Hop
from provisioning.rolling.rules.forecast import Timings, forecast
from tests.support.observations import DELAYED, PREFERRED, VOTER, down, healthy, standalone

PACE = Timings(restart=3, discovery=11)


def outline(steps):
    return [f"{step.name} {step.member}".strip() for step in steps]


def test_the_plan_is_the_roll_itself_and_counts_the_wait_for_drivers():
    steps = forecast(healthy(primary="b"), [Hop("8.0.23")], [], PACE)
    assert outline(steps) == ["check", "restart a", "restart c", "step_down b", "restart b"]
    assert [step.seconds for step in steps[1:]] == [3, 3, 8.5, 3]


def test_a_missing_version_is_installed_before_anything_else():
    steps = forecast(standalone(), [Hop("8.0.23")], ["8.0.23"], PACE)
    assert outline(steps) == ["install", "check", "restart a"]


def test_a_preferred_primary_is_handed_back_to():
    steps = forecast(healthy(PREFERRED, VOTER, VOTER), [Hop("8.0.23")], [], PACE)
    assert outline(steps)[-3:] == ["step_down a", "restart a", "step_down b"]


def test_only_raising_the_compatibility_version_cannot_be_undone_and_it_waits_for_the_delay():
    seen = healthy(VOTER, VOTER, VOTER, DELAYED)
    steps = forecast(seen, [Hop("8.0.23"), Hop("8.3.7", "8.0")], [], PACE)
    [final] = [step for step in steps if not step.undoable]
    assert (final.name, final.version, final.seconds > 3600) == ("raise_fcv", "8.3.7", True)
    assert sum(step.name == "restart" for step in steps) == 8


def test_a_set_in_trouble_still_gets_a_whole_plan():
    assert len(forecast(down(healthy(), "ab"), [Hop("8.0.23")], [], PACE)) == 5
