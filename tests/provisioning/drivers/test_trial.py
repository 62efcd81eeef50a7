import os
from dataclasses import replace

import pytest

from controlplane.home import Home
from provisioning.domain.spec import Spec
from provisioning.drivers import trial
from provisioning.drivers.mongod import Launch

LAUNCH = Launch(Spec("8.0.23", {}), "127.0.0.1:1", "one", 1024, "key")


@pytest.fixture
def home(tmp_path, monkeypatch):
    (home := Home(tmp_path / "home")).create()
    (binary := tmp_path / "mongod").touch()
    monkeypatch.setattr(trial, "mongod_path", lambda home, version: binary)
    trial.record_pass(home, LAUNCH)
    return home


def test_a_pass_serves_another_deployment_with_the_same_options(home):
    assert trial.has_passed_lately(home, replace(LAUNCH, replica_set="two", key="other"))


@pytest.mark.parametrize(
    "change",
    [
        {"spec": Spec("8.3.7", {})},
        {"spec": Spec("8.0.23", {"storage.journal.enabled": True})},
        {"memory_mb": 4096},
        {"replica_set": ""},
        {"is_shared": True},
    ],
)
def test_a_pass_says_nothing_of_other_options(home, change):
    assert not trial.has_passed_lately(home, replace(LAUNCH, **change))


def test_a_pass_ends_when_the_binary_is_replaced(home, tmp_path):
    (tmp_path / "new").touch()
    (tmp_path / "new").replace(tmp_path / "mongod")
    assert not trial.has_passed_lately(home, LAUNCH)


def test_an_old_pass_is_not_used_and_is_removed(home):
    [record] = home.run.glob(f"{trial.PASSED_PREFIX}*")
    os.utime(record, (0, 0))
    assert not trial.has_passed_lately(home, LAUNCH)
    trial.record_pass(home, replace(LAUNCH, memory_mb=4096))
    assert not record.exists()
