"""test_isolation.py on a kernel with cgroup v2, below the systemd unit that docs/guides/server.md gives."""

import re
import sys
from xml.etree import ElementTree

import pytest

from tests.support import guest
from tests.support.programs import link_programs
from tests.support.stack import CHECKOUT

pytestmark = [pytest.mark.real, pytest.mark.slow]

# Emulation is slow, so those that fill a cache are left out.
TESTS = (
    "test_a_member_has_its_own_user_and_its_limits_inside_ours",
    "test_a_running_member_grows_and_shrinks",
    "test_a_greedy_member_cannot_read_its_neighbour_is_ended_alone_and_leaves_nothing",
    "test_a_member_has_all_descriptors_and_its_series_allocator_settings[7.0.34]",
    "test_a_member_has_all_descriptors_and_its_series_allocator_settings[8.0.23]",
    "test_two_that_want_a_whole_core_share_it_by_weight",
    "test_a_greedy_writer_gets_no_more_of_the_disk_than_its_limit",
)
UNIT = "changeover-capsules.service"


def test_capsules_hold_on_cgroup_v2(tmp_path):
    page = (CHECKOUT / "docs/guides/server.md").read_text()
    unit = re.search(rf"/{UNIT} <<END\n(.*?)^END$", page, re.DOTALL | re.MULTILINE)[1]
    cgroup = re.search(r"^CHANGEOVER_CGROUP=(.*)", page, re.MULTILINE)[1]
    # The guest could not fetch them.
    link_programs(tmp_path / "home", redis=False)

    command = [sys.executable, "-m", "pytest", "-v", "--durations=0", "--tb=short"]
    command += [f"--junit-xml={guest.RESULTS}/report.xml", "-o", "junit_family=legacy"]
    command += [f"tests/provisioning/drivers/test_isolation.py::{name}" for name in TESTS]
    env = {"CHANGEOVER_CGROUP": cgroup, "TEST_DISK": guest.DISK}
    print(guest.run(command, cwd=CHECKOUT, env=env, units={UNIT: unit}, results=tmp_path, timeout=1500))

    report = ElementTree.parse(tmp_path / "report.xml")
    outcomes = {
        case.get("name"): [part.tag for part in case if part.tag != "properties"]
        for case in report.iter("testcase")
    }
    assert outcomes == {name: [] for name in TESTS}
    assert [found.get("value") for found in report.iter("property")] == [f"v2 below {cgroup}"]
