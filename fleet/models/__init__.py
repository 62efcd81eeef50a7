from fleet.models.autoscaling import Autoscaling
from fleet.models.campaigns import Affected, Campaign, Target, TargetState
from fleet.models.maintenance import Maintenance
from fleet.models.notices import Notice, NoticeKind, NoticeState

__all__ = [
    "Affected",
    "Autoscaling",
    "Campaign",
    "Maintenance",
    "Notice",
    "NoticeKind",
    "NoticeState",
    "Target",
    "TargetState",
]
