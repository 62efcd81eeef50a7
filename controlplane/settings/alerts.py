import re

from controlplane.refusals import Refusal
from controlplane.settings.api import SPECTACULAR_SETTINGS
from controlplane.settings.base import env
from controlplane.settings.monitoring import SAMPLE_SECONDS
from controlplane.settings.numbers import number
from controlplane.text import bare

EVALUATE_SECONDS = min(SAMPLE_SECONDS, 3)
PAGERDUTY_EVENTS_URL = bare(env.str("PAGERDUTY_EVENTS_URL", "https://events.pagerduty.com/v2/enqueue"))
# How long a member that an operation has stopped may stay away before it counts as down.
RESTART_ALLOWANCE_SECONDS = number("CHANGEOVER_RESTART_ALLOWANCE_SECONDS", 120, minimum=0)
HEARTBEAT_SECONDS = number("CHANGEOVER_HEARTBEAT_SECONDS", 60, minimum=1)
HEARTBEAT_URL = bare(env.str("CHANGEOVER_HEARTBEAT_URL", "")).strip("<>")
if HEARTBEAT_URL and not re.fullmatch(r"https?://[^\s/?#]+\S*", HEARTBEAT_URL, re.IGNORECASE):
    # It is a secret, and so is not repeated.
    raise Refusal("invalid_setting", "CHANGEOVER_HEARTBEAT_URL must look like https://example.com/ping/ID.")

SPECTACULAR_SETTINGS["ENUM_NAME_OVERRIDES"] |= {  # type: ignore[operator]
    "AlertChannelKindEnum": "alerts.models.ChannelKind",
    "SeverityEnum": "alerts.models.alerts.SEVERITIES",
}
