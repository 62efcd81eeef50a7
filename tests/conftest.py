from pathlib import Path

# Every module in tests/fixtures is a plugin, so that each area keeps its fixtures in a file of its own.
pytest_plugins = [
    f"tests.fixtures.{path.stem}" for path in sorted(Path(__file__).with_name("fixtures").glob("[a-z]*.py"))
]
