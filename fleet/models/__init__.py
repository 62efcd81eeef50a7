from fleet.models.autoscaling import Autoscaling
from fleet.models.campaigns import Affected, Campaign, Target, TargetState
from fleet.models.heroku import (
    AppTls,
    HerokuNudge,
    HerokuResource,
    HerokuSignOn,
    HerokuVisitor,
    ResourceState,
)
from fleet.models.maintenance import Maintenance
from fleet.models.notices import Notice, NoticeKind, NoticeState
from fleet.models.watches import ChangeWatch, WatchVerdict

__all__ = [
    "Affected",
    "AppTls",
    "Autoscaling",
    "Campaign",
    "ChangeWatch",
    "HerokuNudge",
    "HerokuResource",
    "HerokuSignOn",
    "HerokuVisitor",
    "Maintenance",
    "Notice",
    "NoticeKind",
    "NoticeState",
    "ResourceState",
    "Target",
    "TargetState",
    "WatchVerdict",
]
