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
