from alerts.transports.base import Transport
from alerts.transports.mail import Mail
from alerts.transports.pagerduty import PagerDuty

TRANSPORTS: dict[str, Transport] = {"email": Mail(), "pagerduty": PagerDuty()}
