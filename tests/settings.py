"""The product's settings in a throwaway home."""

import atexit
import os
import shutil
import tempfile

os.environ["CHANGEOVER_HOME"] = tempfile.mkdtemp(prefix="changeover-")
atexit.register(shutil.rmtree, os.environ["CHANGEOVER_HOME"], ignore_errors=True)
for name in ("DATABASE_URL", "REDIS_URL", "EMAIL_URL"):
    os.environ.pop(name, None)

from controlplane.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
