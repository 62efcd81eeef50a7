"""A home that a release made is opened by the present code."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict

import pytest

from tests.support.stack import FINAL_STATES
from tests.upgrade.checkouts import source_of
from tests.upgrade.installation import installation_of
from tests.upgrade.releases import RELEASES

pytestmark = pytest.mark.real
AT_ONCE = 3


def every_case():
    for release in RELEASES:
        for name, cases in release.homes.items():
            group = f"{release.commit}-{name}"
            marks = [pytest.mark.xdist_group(group), *([] if name == "sample" else [pytest.mark.slow])]
            home = (release, name)
            yield from (
                pytest.param(home, case, marks=marks, id=f"{group}-{case.__name__}") for case in cases
            )


def selected_cases(request):
    """So that `-k` prepares no more than it checks."""
    given = (item.callspec.params for item in request.session.items if "upgraded" in item.fixturenames)
    return [params["case"] for params in given if params["upgraded"] is request.param]


def prepare(home, case, holds, halves):
    """Runs the case up to the upgrade, and returns the rest of it."""
    next(halves)
    reached = home.reached(case.__name__)
    assert sorted(str(line["hold"]) for line in reached) == sorted(str(asdict(hold)) for hold in holds)
    return halves


@pytest.fixture(scope="module")
def upgraded(request):
    """The installation, and for each case a future of its second half."""
    release, name = request.param
    cases = {case: release.homes[name][case] for case in selected_cases(request)}
    with installation_of(release) as home, ExitStack() as cleanup:
        home.start_release({case.__name__: list(map(asdict, holds)) for case, holds in cases.items()})
        halves = {case: cleanup.enter_context(closing(case(home, case.__name__))) for case in cases}
        with ThreadPoolExecutor(AT_ONCE) as pool:
            rests = {case: pool.submit(prepare, home, case, cases[case], halves[case]) for case in cases}
        for line in (line for case in cases for line in home.reached(case.__name__)):
            assert home.operation(line["operation"])["state"] not in FINAL_STATES, line
        home.upgrade()
        yield home, rests


@pytest.mark.parametrize(("upgraded", "case"), list(every_case()), indirect=["upgraded"], scope="module")
def test_what_a_release_left_works_after_the_upgrade(upgraded, case):
    home, rests = upgraded
    try:
        assert list(rests[case].result()) == []
    except BaseException:
        print(home.stack.tail())
        raise
    home.assert_runs_present_code()


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.commit)
def test_every_kind_of_operation_that_a_release_has_is_left_unfinished(release):
    with installation_of(release) as home:
        kinds = home.call_hook("print_operation_kinds").split()
    held = {hold.kind for cases in release.homes.values() for holds in cases.values() for hold in holds}
    assert held == set(kinds)


def test_a_release_that_the_clone_lacks_fails_with_the_cure():
    with pytest.raises(pytest.fail.Exception, match=r"release 0000000, which .* `git fetch --unshallow`"):
        source_of("0000000")
