"""Where MongoDB's official builds are listed."""

import os
import re

from controlplane.refusals import Refusal
from controlplane.text import bare

# An empty one turns the feed off.
RELEASES_URL = bare(os.environ.get("CHANGEOVER_RELEASES_URL", "https://downloads.mongodb.org/full.json"))
RELEASES_URL = RELEASES_URL.strip("<>")
if RELEASES_URL and not re.fullmatch(r"https?://[^\s/?#@]+([/?#]\S*)?", RELEASES_URL, re.IGNORECASE):
    raise Refusal(
        "invalid_setting",
        "CHANGEOVER_RELEASES_URL must look like https://example.com/full.json, with no login in it. "
        "An empty one turns the release feed off.",
    )
