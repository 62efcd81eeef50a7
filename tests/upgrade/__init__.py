import pytest

pytest.register_assert_rewrite("tests.upgrade.cases", "tests.upgrade.installation")
