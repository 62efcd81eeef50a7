"""`backup` and `restore` on rows alone, between both kinds of SQL and across releases."""

import json
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from controlplane import backup_key
from controlplane.home import Home
from tests.support.archives import files_in, tar_of
from tests.support.servers import postgresql
from tests.support.stack import Stack

# One group, since every home that restores the same archive has the same Unix user.
pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("archives")]

# Written by the first release that had the command, and never to be made anew. Its keys open nothing else.
FIRST_FORMAT = Path(__file__).with_name("format-1.tar.gz")
FILL = """
from datetime import timedelta
from controlplane.accounts.models import Team
from insights.models import Series
from tests.support.rows.databases import *
database = make_database(Team.objects.create(name="caf\\u00e9 \\U0001f600"))
database.users.update(overlap=timedelta(days=1, microseconds=5))
database.deployment.members.update(config={"tags": {"a": "\\u2028'%s"}, "priority": 0.5})
series = Series(database.pk, database.deployment_id, sampled_at=timezone.now(), latest=[])
series.save()
series.points.create(step=0, at=2**40, figures=bytes(range(256)))
make_backup(database)
"""
ACCOUNTS = """
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP
from controlplane.accounts.models import Team, User
from controlplane.accounts.services import service_accounts, single_sign_on, two_factor
user, team = User.objects.get(), Team.objects.first()
TOTP.activate(user, "A" * 32)
RecoveryCodes.activate(user)
single_sign_on.user_for({"sub": "1", "email": user.email, "email_verified": True}, {})
service_accounts.create(user, team, "CI", "member")
two_factor.set_required(user, team, True)
"""
READ = "from provisioning.models import *; print(DatabaseUser.objects.get().password)"
# Which a restore corrects, or which depend on the order of their making.
CHANGING = ("host", "member", "event", "permission", "content_type", "userinventory", "backupkey")


def shell(stack, code):
    return stack.manage("shell", "--no-imports", "-c", code)


@pytest.fixture
def new_home():
    with ExitStack() as made:

        def make(vendor="sqlite"):
            url = made.enter_context(postgresql()).url if vendor == "postgresql" else ""
            return made.enter_context(Stack({"DATABASE_URL": url}, versions=None, autostart=False))

        yield make


def key_of(stack):
    return Home(stack.home).backup_key


def opened(archive, stack):
    return files_in(backup_key.decrypt(key_of(stack).read_text().strip(), archive.read_bytes(), archive))


def rows_in(archive, stack):
    files = opened(archive, stack)
    return {
        name: sorted(json.dumps(json.loads(line), sort_keys=True) for line in data.splitlines())
        for name, data in files.items()
        if name.endswith(".jsonl") and not name.removesuffix(".jsonl").endswith(CHANGING)
    }


def refusal(stack, *arguments):
    done = stack.run(*arguments)
    assert (done.returncode, done.stderr[:12]) == (1, "changeover: "), done.stderr
    return done.stderr


def test_every_row_survives_a_move_to_postgresql_and_back(new_home, tmp_path):
    first, archives = new_home(), [tmp_path / f"{number}.tar.gz" for number in range(3)]
    assert "nothing to back up" in refusal(first, "backup", archives[0])
    first.manage("token", "someone@example.com")
    shell(first, ACCOUNTS)
    shell(first, FILL)
    first.manage("backup", archives[0])
    for number, vendor in enumerate(("postgresql", "sqlite"), 1):
        stack = new_home(vendor)
        Home(stack.home).create()
        shutil.copy(Home(first.home).access_record, Home(stack.home).access_record)
        key = ("--key", key_of(first))
        if vendor == "sqlite":
            assert "DATABASE_URL is not set" in refusal(stack, "restore", archives[1], *key)
        stack.manage("restore", archives[number - 1], *key, *["--sqlite"] * (vendor == "sqlite"))
        stack.manage("backup", archives[number])
        assert rows_in(archives[number], stack) == rows_in(archives[0], first)
        assert shell(stack, READ) == "the-password"
        # Sequences go on from the restored rows.
        stack.manage("token", f"{vendor}@example.com")


@pytest.mark.parametrize("vendor", ["sqlite", "postgresql"])
def test_a_backup_is_of_one_moment_and_lets_writers_through(new_home, vendor, tmp_path):
    stack = new_home(vendor)
    stack.manage("restore", FIRST_FORMAT)
    meddle = f"""
import threading
from django.core.management import call_command
from controlplane.state.archive import Contents
from provisioning.models import *
from tests.support.rows.databases import make_database
real = Contents.put_rows
def put_rows(self, table, rows):
    writer = threading.Thread(target=lambda: make_database(Database.objects.first().team, table))
    writer.start(), writer.join()
    return real(self, table, rows)
Contents.put_rows = put_rows
call_command("backup", "{tmp_path}/taken.tar.gz")
print(Database.objects.count())
"""
    assert int(shell(stack, f"exec({meddle!r}, {{}})").split()[-1]) > 20
    rows = rows_in(tmp_path / "taken.tar.gz", stack)
    assert [len(rows[f"provisioning_{table}.jsonl"]) for table in ("database", "deployment")] == [1, 1]


@pytest.mark.parametrize("vendor", ["sqlite", "postgresql"])
def test_an_earlier_schema_is_backed_up_as_it_is_and_migrated_when_restored(new_home, vendor, tmp_path):
    old, new = new_home(), new_home(vendor)
    old.manage("restore", FIRST_FORMAT)
    # 0030 changes only rows, and has no way back.
    old.manage("migrate", "provisioning", "0030")
    old.manage("migrate", "provisioning", "0029", "--fake")
    old.manage("migrate", "provisioning", "0014")
    old.manage("backup", archive := tmp_path / "old.tar.gz")
    assert b"0016_tls" not in opened(archive, old)["manifest.json"]
    new.manage("restore", archive, "--key", key_of(old))
    assert new.manage("backup_key") == key_of(old).read_text().strip()
    new.manage("migrate", "--check")
    assert shell(new, READ) == "the-password"


@pytest.mark.parametrize("vendor", ["sqlite", "postgresql"])
def test_a_restore_that_is_refused_or_fails_leaves_keys_and_sql_as_they_were(new_home, vendor, tmp_path):
    stack, archive = new_home(vendor), tmp_path / "bad.tar.gz"
    stack.manage("token", "someone@example.com")
    shell(stack, FILL.replace("make_backup(database)", 'database.users.update(password="its-own")'))
    assert "add --replace" in refusal(stack, "restore", FIRST_FORMAT)
    assert "No such file" in refusal(stack, "restore", archive, "--replace")
    files = files_in(FIRST_FORMAT.read_bytes())
    manifest = json.loads(files["manifest.json"])
    later = manifest | {"migrations": [*manifest["migrations"], ["provisioning", "9999_future"]]}
    # Whole by its checksums, but its databases belong to no team.
    broken = manifest | {"tables": {n: t for n, t in manifest["tables"].items() if n != "accounts_team"}}
    for changed, words in ((later, "a later release"), (broken, "the metadata database is unchanged")):
        archive.write_bytes(tar_of(files | {"manifest.json": json.dumps(changed).encode()}))
        assert words in refusal(stack, "restore", archive, "--replace")
    assert shell(stack, READ) == "its-own"

    (Home(stack.home).private / "encryption.key").unlink()
    assert "is not the key" in refusal(stack, "backup", tmp_path)
    assert list(tmp_path.iterdir()) == [archive]
    stack.manage("restore", FIRST_FORMAT, "--replace")
    assert shell(stack, READ) == "the-password"
    assert "found 0 of its 3 members" in stack.manage("restore", "--in-place")


def test_a_damaged_sqlite_file_is_diagnosed_and_is_kept_when_replaced(new_home):
    stack = new_home()
    private = Home(stack.home).private
    private.mkdir(mode=0o700)
    (private / "state.sqlite3").write_text(rubbish := "not a database" * 100)
    assert "SQLite's file is damaged" in stack.run("doctor").stdout
    assert "The archive is intact" in stack.manage("restore", "--check", FIRST_FORMAT)
    assert "add --replace" in refusal(stack, "restore", FIRST_FORMAT)
    stack.manage("restore", FIRST_FORMAT, "--replace")
    assert [path.read_text() for path in private.glob("replaced-*/state.sqlite3")] == [rubbish]
    assert shell(stack, READ) == "the-password"


def test_an_upgrade_can_be_taken_back(new_home):
    stack = new_home()
    stack.manage("restore", FIRST_FORMAT)
    recorder = "from django.db import connection as c; from django.db.migrations.recorder import *"
    shell(stack, f"{recorder}; MigrationRecorder(c).record_applied('provisioning', '9999_future')")
    assert "a later release" in refusal(stack, "backup", stack.home)
    assert "is kept in" in stack.manage("restore", FIRST_FORMAT, "--replace")
    assert shell(stack, READ) == "the-password"


def test_on_postgresql_a_key_is_rotated_and_an_archive_from_before_that_replaces_both(new_home):
    stack = new_home("postgresql")
    key = Home(stack.home).private / "encryption.key"
    stack.manage("restore", FIRST_FORMAT)
    archived = key.read_text()
    assert "Encrypted 2 secrets" in stack.manage("rotate_key")
    assert key.read_text() != archived
    assert "is kept in" in stack.manage("restore", FIRST_FORMAT, "--replace")
    assert (key.read_text(), shell(stack, READ)) == (archived, "the-password")


def test_no_command_falls_back_on_sqlite_in_a_home_that_uses_postgresql(new_home):
    stack = new_home("postgresql")
    stack.manage("restore", FIRST_FORMAT)
    stack.env["DATABASE_URL"] = ""
    up = ("up", "--port", stack.port)
    for command in (("token", "a@example.com"), up, ("restore", FIRST_FORMAT, "--replace")):
        assert "DATABASE_URL is not set" in refusal(stack, *command)
    assert "into SQLite" in stack.manage("restore", FIRST_FORMAT, "--sqlite")
    assert shell(stack, READ) == "the-password"


def test_only_the_backup_key_opens_an_archive_and_an_earlier_archive_leaves_that_key_alone(
    new_home, tmp_path
):
    first, second = new_home(), new_home()
    first.manage("token", "someone@example.com")
    assert "backup_key --confirm" in first.manage("backup", tmp_path)
    (archive,), key = tmp_path.glob("changeover-*.tar.gz.age"), first.manage("backup_key")
    assert archive.read_bytes().startswith(b"age-encryption.org/v1\n")
    assert "this home folder has no backup key" in refusal(second, "restore", archive)
    (other := tmp_path / "other.key").write_text(backup_key.generate())
    assert "encrypted with another key" in refusal(second, "restore", archive, "--key", other)
    assert key not in refusal(second, "restore", archive, "--key", key)
    assert "another installation's key" in refusal(first, "backup_key", "--confirm", other)
    pasted = [second.program, "restore", archive, "--key", "-"]
    subprocess.run(pasted, input=f' "{key.lower()}"\r\n', text=True, env=second.env, check=True, timeout=180)
    assert second.manage("backup_key") == key

    first.manage("restore", FIRST_FORMAT, "--replace")
    assert first.manage("backup_key") == key
    assert "That is the backup key" in first.manage("backup_key", "--confirm", key_of(second))
    assert "--confirm" not in first.manage("backup", tmp_path / "again")
    first.manage("backup", "--unencrypted", plain := tmp_path / "plain.tar.gz")
    assert "keys.json" in files_in(plain.read_bytes())
