from alerts.models.alerts import Alert, AlertState, Condition, NoticedEvent, Resolution, RuleSetting
from alerts.models.channels import AlertChannel, ChannelKind, Region
from alerts.models.deliveries import Delivery, DeliveryState, Meter

__all__ = [
    "Alert",
    "AlertChannel",
    "AlertState",
    "ChannelKind",
    "Condition",
    "Delivery",
    "DeliveryState",
    "Meter",
    "NoticedEvent",
    "Region",
    "Resolution",
    "RuleSetting",
]
