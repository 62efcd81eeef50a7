"""What `changeover doctor` checks of alerts."""

from alerts.models import AlertChannel
from provisioning.doctor.findings import Caution, Fault, Findings


def channels() -> Findings:
    operators = AlertChannel.objects.of_operators()
    if not operators.exists():
        yield Caution(
            "No alert reaches an operator.", "Add a notification channel for the fleet at /alerts/settings/."
        )
    elif not operators.filter(keeps_failing=False).exists():
        yield Fault(
            "All of the operators' notification channels keep failing.", "Read why at /alerts/deliveries/."
        )
