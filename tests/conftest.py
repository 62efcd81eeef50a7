from pathlib import Path

import pytest

# Every module in tests/fixtures is a plugin, so that each area keeps its fixtures in a file of its own.
pytest_plugins = [
    f"tests.fixtures.{path.stem}" for path in sorted(Path(__file__).with_name("fixtures").glob("[a-z]*.py"))
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"db", "transactional_db"} & {*item.fixturenames} or item.get_closest_marker("django_db"):
            item.add_marker("sql")
