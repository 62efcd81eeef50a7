from datetime import timedelta

import pytest
from cryptography.fernet import InvalidToken
from django.utils import timezone

from controlplane import encryption
from controlplane import key_rotation as rekeying
from controlplane.keys import Keys
from controlplane.refusals import Refusal
from provisioning.doctor import state
from provisioning.hosts import host_heartbeat, key_rotation, registration
from provisioning.models import DatabaseUser, Host
from provisioning.runtime import certificates
from tests.support.rows.databases import make_database, make_operation
from tests.support.rows.hosts import make_agent, make_control


@pytest.fixture(autouse=True)
def database(team, key_file):
    make_control(keys_digest=Keys.of_this_home().digest, seen_at=timezone.now())
    database = make_database(team)
    make_operation(database, secret="mongodb://source")
    certificates.current(Host.objects.get().pk, "127.0.0.1")
    return database


def stored(decrypted=False):
    return [
        value
        for model, name in encryption.encrypted_columns()
        for (value,) in model._base_manager.order_by("pk").values_list(
            name if decrypted else encryption.as_stored(name)
        )
        if value
    ]


def opened_by(key):
    def opens(token):
        try:
            return bool(encryption.cipher(key).decrypt(token))
        except InvalidToken:
            return False

    return sum(map(opens, stored()))


def test_the_old_key_opens_nothing_afterwards_and_every_secret_is_the_same(key_file):
    old, secrets = Keys.of_this_home(), stored(decrypted=True)
    assert key_rotation.rotate() == len(secrets) == 5
    assert (opened_by(old.encryption), opened_by(key_file.read_text())) == (0, 5)
    assert stored(decrypted=True) == secrets
    assert list(key_file.parent.iterdir()) == [key_file]
    registration.require_keys_of_installation(Keys.of_this_home())
    with pytest.raises(Refusal, match="not the keys of the installation"):
        registration.require_keys_of_installation(old)


@pytest.mark.parametrize(
    ("function", "calls"), [("write_atomically", 0), ("write_atomically", 1), ("islice", 0), ("islice", 4)]
)
def test_a_rotation_that_is_cut_short_twice_loses_nothing(key_file, monkeypatch, function, calls):
    secrets, real = stored(decrypted=True), getattr(rekeying, function)
    for _ in range(2):
        left = iter(range(calls))

        def dying(*args, left=left, **named):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return real(*args, **named)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(rekeying, function, dying)
            key_rotation.rotate()
        assert stored(decrypted=True) == secrets
    assert "was interrupted" in next(state.key()).problem
    with pytest.raises(Refusal):
        registration.require_keys_of_installation(Keys.of_this_home())
    key_rotation.rotate()
    assert (stored(decrypted=True), opened_by(key_file.read_text())) == (secrets, 5)


def test_a_password_that_is_changed_meanwhile_is_not_put_back(monkeypatch):
    real = rekeying._tokens

    def overtaken(model, name):
        tokens = real(model, name)
        if model is DatabaseUser:
            DatabaseUser.objects.update(password="newer")
        return tokens

    rekeying.replace_key()
    monkeypatch.setattr(rekeying, "_tokens", overtaken)
    rekeying.reencrypt()
    assert DatabaseUser.objects.get().password == "newer"


def test_what_a_running_process_stores_late_is_readable_and_is_caught_at_the_next_start(
    key_file, monkeypatch
):
    old = key_file.read_text()
    monkeypatch.setattr(key_rotation, "control_plane", lambda home: True)
    key_rotation.rotate()
    with monkeypatch.context() as late:
        late.setattr(encryption, "current_key", lambda: old)
        DatabaseUser.objects.update(password="late")
    assert (DatabaseUser.objects.get().password, opened_by(old)) == ("late", 1)
    monkeypatch.setattr(registration, "prepare_home", lambda: None)
    registration.register_control_plane({})
    assert (DatabaseUser.objects.get().password, opened_by(old), encryption.retired_keys()) == ("late", 0, [])


def test_one_secret_that_the_key_does_not_open_stops_it_before_it_begins(database, key_file, monkeypatch):
    with monkeypatch.context() as foreign:
        foreign.setattr(encryption, "current_key", lambda: "ab" * 32)
        user = database.users.create(username="reader", password="lost", rights="read")
    before = key_file.read_text(), stored()
    with pytest.raises(Refusal, match=f"password of row {user.pk} in the table provisioning_databaseuser"):
        key_rotation.rotate()
    assert (key_file.read_text(), stored()) == before


def test_it_waits_for_agents_to_stop_and_one_that_was_cut_off_stops_by_itself(settings, monkeypatch):
    agent, stopped = make_agent(1, keys_digest=Keys.of_this_home().digest), []
    with pytest.raises(Refusal, match="An agent is running on agent-1"):
        key_rotation.rotate()
    Host.objects.filter(pk=agent.pk).update(seen_at=timezone.now() - timedelta(seconds=40))
    key_rotation.rotate()
    settings.HOST_ID, settings.IS_AGENT = agent.pk, True
    monkeypatch.setattr(host_heartbeat, "_stop_agent", stopped.append)
    host_heartbeat.HostHeartbeat().report()
    assert stopped == ["The encryption key has changed. Start the agent with --keys."]
