"""The key as people save and paste it, and the reminders to keep it."""

import pytest

from changeover_cli import key_option
from controlplane import backup_key
from controlplane.refusals import Refusal
from provisioning.backups import key
from provisioning.doctor import recovery
from provisioning.doctor.findings import Caution
from provisioning.recovery import kept_key
from tests.support.doctor import assert_finds, found

KEY = backup_key.generate()


@pytest.mark.parametrize(
    "saved",
    [
        f"{KEY}\r\n".encode(),
        f"\ufeff {KEY.lower()} ".encode(),
        f"{KEY}\r\n".encode("utf-16"),
        f"# created: 2031-03-04\n# public key: age1abc\n{KEY}\nKeep it safe".encode(),
        f"> \u201c{KEY[:40]}\n> {KEY[40:]}\u201d".encode(),
        KEY.replace("-", "\u2011").replace("1", "1\u200b", 1).encode(),
        f"It begins with AGE-SECRET-KEY-1: KEY='{KEY}'".encode(),
        f"Schl\u00fcssel: {KEY}".encode("latin-1"),
    ],
    ids=["windows", "lower", "utf-16", "commented", "quoted mail", "typeset", "in a sentence", "latin-1"],
)
def test_a_key_is_read_however_it_was_saved(saved, tmp_path):
    (path := tmp_path / "key").write_bytes(saved)
    assert key_option.read(str(path)) == KEY


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not a backup key"),
        (KEY[:-1], "cut short or mistyped"),
        (KEY[:-1] + ("Q" if KEY[-1] != "Q" else "P"), "cut short or mistyped"),
        (f"changeover-keys:{'a' * 64}:{'b' * 64}", "an agent's keys"),
    ],
    ids=["empty", "short", "mistyped", "an agent's"],
)
def test_what_is_not_the_key_is_named_and_not_repeated(text, words):
    with pytest.raises(Refusal, match=words) as raised:
        key_option.parse(text)
    assert KEY[20:40] not in str(raised.value)


@pytest.mark.django_db
def test_the_operator_is_told_once_and_asked_until_the_copy_is_given_back(own_home, client, operator):
    secret = key.ensure()
    client.force_login(operator)
    assert [kept_key.claim_first_showing() for _ in range(2)] == [True, False]
    with pytest.raises(Refusal, match="another installation's key"):
        kept_key.confirm(KEY)
    assert_finds(Caution, "backup_key --confirm", recovery.backup_key)
    page = client.get("/", follow=True).text
    assert ("backup-key-note" in page, secret in page) == (True, False)
    kept_key.confirm(secret)
    assert found(recovery.backup_key) == []
    assert "backup-key-note" not in client.get("/", follow=True).text
