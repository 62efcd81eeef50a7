"""The product's settings in a throwaway home."""

import atexit
import os
import shutil
import tempfile

os.environ["CHANGEOVER_HOME"] = tempfile.mkdtemp(prefix="changeover-")
atexit.register(shutil.rmtree, os.environ["CHANGEOVER_HOME"], ignore_errors=True)
for name in (
    "REDIS_URL",
    "EMAIL_URL",
    "CHANGEOVER_REQUIRE_TWO_FACTOR",
    "CHANGEOVER_HEARTBEAT_URL",
    *(name for name in os.environ if name.startswith(("CHANGEOVER_HEROKU_", "CHANGEOVER_OIDC_"))),
):
    os.environ.pop(name, None)
# A call to an empty address fails before it connects, and no process starts with one and the add-on on.
os.environ["CHANGEOVER_HEROKU_API_URL"] = os.environ["CHANGEOVER_HEROKU_TOKEN_URL"] = ""
# Off, here and in every process that inherits this environment. A test that wants a feed serves its own.
os.environ["CHANGEOVER_RELEASES_URL"] = ""
# See tests/support/sql.py.
os.environ["DATABASE_URL"] = os.environ.get("TEST_POSTGRESQL_URL", "")

from controlplane.settings import *  # noqa: E402, F403

# A command that a test runs in a home of its own must not share this process's SQL.
del os.environ["DATABASE_URL"]
# Users of different tests have the same ids, and would use up each other's allowance.
REQUESTS_PER_MINUTE = 0
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
