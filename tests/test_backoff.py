import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from controlplane.backoff import Backoff


def test_there_is_no_delay_before_a_failure_and_the_last_delay_repeats():
    delays = [Backoff((1, 5, 15)).seconds_after(failures) for failures in (-1, 0, 1, 2, 3, 4, 10**9)]
    assert delays == [0, 0, 1, 5, 15, 15, 15]


@given(first=st.integers(1, 100), longest=st.integers(1, 5000), failures=st.integers(1, 100))
def test_a_doubling_delay_stops_at_the_longest(first, longest, failures):
    delay = Backoff.doubling(first, longest).seconds_after(failures)
    assert delay == min(first * 2 ** (failures - 1), longest)


def test_it_imports_no_django_so_that_the_supervisor_stays_small():
    script = "import sys, controlplane.backoff; print('django' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "False\n"
