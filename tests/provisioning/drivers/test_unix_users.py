import pytest

from provisioning.drivers import unix_users

HELD = "userdel: lock /etc/passwd.lock already used by PID 15425"


@pytest.fixture
def refuse(tmp_path, monkeypatch):
    """Puts a userdel on PATH that says this at its first 20 calls, and then removes the user."""

    def install(complaint):
        script = tmp_path / "userdel"
        script.write_text(
            f'#!/bin/sh\ncd "{tmp_path}"; echo >> calls\n'
            f'[ "$(wc -l < calls)" -gt 20 ] && touch gone || echo "{complaint}" >&2\n'
        )
        script.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
        monkeypatch.setattr(unix_users, "_exists", lambda name: not (tmp_path / "gone").exists())
        monkeypatch.setattr(unix_users.time, "sleep", lambda seconds: None)

    return install


def test_a_lock_that_another_process_holds_is_waited_for(refuse, tmp_path):
    refuse(HELD)
    unix_users.remove("changeover-test")
    assert (tmp_path / "gone").exists()


@pytest.mark.parametrize(("complaint", "seconds"), [(HELD, 0), ("userdel: Permission denied.", 30)])
def test_a_lock_that_stays_and_any_other_fault_are_reported(refuse, monkeypatch, complaint, seconds):
    refuse(complaint)
    monkeypatch.setattr(unix_users, "LOCK_SECONDS", seconds)
    with pytest.raises(OSError, match=complaint):
        unix_users.remove("changeover-test")
