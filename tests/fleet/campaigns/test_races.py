"""Many workers that start patches, tick two campaigns and send their notices at once."""

import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.support.campaigns.racers import DATABASES, PER_HOST
from tests.support.stack import CHECKOUT

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_racing_workers_do_everything_once_and_within_the_limit(database_url, mailbox, tmp_path):
    given = {"CHANGEOVER_HOME": str(tmp_path), "DATABASE_URL": database_url, "EMAIL_URL": mailbox.url}
    given |= {"CHANGEOVER_PATCH_NOTICE_HOURS": "0", "DJANGO_SETTINGS_MODULE": "controlplane.settings"}
    race = "from tests.support.campaigns.racers import main; main()"
    for arguments in (["migrate"], ["shell", "-v0", "-c", race]):
        command = [sys.executable, "manage.py", *arguments]
        result = subprocess.run(
            command, cwd=CHECKOUT, env=os.environ | given, capture_output=True, text=True, timeout=300
        )
        assert result.returncode == 0, result.stderr[-3000:]
    assert [int(word) for word in result.stdout.split()] == [2, DATABASES, DATABASES, PER_HOST]
    assert list(Counter(mail["To"] for mail in mailbox.messages).values()) == [2] * DATABASES
