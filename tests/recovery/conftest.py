import pytest

from controlplane.home import Home


@pytest.fixture
def own_home(settings, tmp_path):
    """A home and a store that no other test has written to, with the tests' keys."""
    earlier, settings.HOME = settings.HOME, Home(tmp_path / "home")
    settings.HOME.create()
    for name in ("secret.key", "encryption.key", "host.id"):
        (settings.HOME.private / name).write_text((earlier.private / name).read_text())
    store = {"BACKEND": "controlplane.storage.DurableFolder", "OPTIONS": {"location": settings.HOME.backups}}
    settings.STORAGES = settings.STORAGES | {"backups": store}
    return settings.HOME
