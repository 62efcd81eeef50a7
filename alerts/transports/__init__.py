"""Sends a delivery by email, PagerDuty, Slack or a webhook.

- Deliveries go in this order: critical ones, the fleet's, triggers, and then those with the fewest attempts.
- A channel has one delivery in flight, and each kind of channel gets at most 3 of the worker's threads.
"""

from alerts.transports.base import Transport
from alerts.transports.mail import Mail
from alerts.transports.pagerduty import PagerDuty
from alerts.transports.slack import Slack
from alerts.transports.webhook import Webhook

TRANSPORTS: dict[str, Transport] = {
    "email": Mail(),
    "pagerduty": PagerDuty(),
    "slack": Slack(),
    "webhook": Webhook(),
}
