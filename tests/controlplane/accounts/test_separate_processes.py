"""The `token` command and races, on SQL in a file, as in production."""

import os
import re
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from knox.crypto import hash_token

pytestmark = [pytest.mark.real, pytest.mark.slow]


@pytest.fixture
def changeover(tmp_path, pytestconfig):
    def run(*arguments, **variables):
        variables |= {"CHANGEOVER_HOME": str(tmp_path), "DJANGO_SETTINGS_MODULE": "controlplane.settings"}
        return subprocess.run(
            [sys.executable, "manage.py", *arguments],
            cwd=pytestconfig.rootpath,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=180,
        )

    return run


def test_two_commands_on_a_new_home_each_print_only_a_token_of_one_user(changeover, tmp_path):
    with ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(changeover, "token", "Ops <OPS@example.com>", "--operator"),
            pool.submit(changeover, "token", "ops@example.com"),
        ]
    results = [run.result() for run in runs]
    for result in results:
        assert (result.returncode, result.stderr) == (0, "")
        assert re.fullmatch(r"[0-9a-f]{64}\n", result.stdout)
    with closing(sqlite3.connect(tmp_path / "private" / "state.sqlite3")) as sql:
        assert sql.execute("SELECT email, is_operator FROM accounts_user").fetchall() == [
            ("ops@example.com", 1)
        ]
        assert sql.execute("SELECT role FROM accounts_membership").fetchall() == [("owner",)]
        digests = {digest for (digest,) in sql.execute("SELECT digest FROM accounts_apitoken")}
    assert digests == {hash_token(result.stdout.strip()) for result in results}


def test_a_bad_address_is_refused_in_a_sentence(changeover):
    result = changeover("token", "ops")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("changeover: “ops” is not an email address.")


def test_a_bad_email_url_is_refused_without_its_password(changeover):
    result = changeover("token", "ops@example.com", EMAIL_URL="smtp://ops:hunter/two@localhost:25")
    assert result.stderr.startswith("changeover: EMAIL_URL must look like")
    assert "hunter" not in result.stderr


def test_two_owners_who_leave_at_once_leave_one(changeover):
    result = changeover("shell", "-v0", "-c", "from tests.support.owner_race import main; main()")
    assert result.stdout.split() == ["1"] * 10, result.stderr
