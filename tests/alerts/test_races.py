"""Many workers that evaluate and deliver at once, on SQLite in a file and on PostgreSQL."""

import os
import subprocess
import sys
from collections import defaultdict

import pytest

from tests.support.alerts.racers import DATABASES

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_racing_workers_send_each_message_once_and_in_order(database_url, pagerduty, tmp_path, pytestconfig):
    environment = os.environ | {
        "CHANGEOVER_HOME": str(tmp_path),
        "CHANGEOVER_SAMPLE_SECONDS": "600",
        "DJANGO_SETTINGS_MODULE": "controlplane.settings",
        "DATABASE_URL": database_url,
        "PAGERDUTY_EVENTS_URL": pagerduty.url,
    }
    for arguments in (
        ["migrate"],
        ["shell", "-v0", "-c", "from tests.support.alerts.racers import main; main()"],
    ):
        command = [sys.executable, "manage.py", *arguments]
        result = subprocess.run(
            command, cwd=pytestconfig.rootpath, env=environment, capture_output=True, text=True, timeout=300
        )
        assert result.returncode == 0, result.stderr

    told = defaultdict(list)
    for event in pagerduty.events:
        told[event["routing_key"], event["dedup_key"]].append(event["event_action"])
    # Every database and one operation, on two channels. The second outage is held on both.
    assert list(told.values()) == [["trigger", "acknowledge", "resolve"]] * 2 * (DATABASES + 1)
    assert result.stdout.split() == [str(2 * DATABASES + 1), str(2 * DATABASES)]
