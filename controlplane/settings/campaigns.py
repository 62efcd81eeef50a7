from controlplane.settings.api import SPECTACULAR_SETTINGS
from controlplane.settings.numbers import number

PATCH_NOTICE_HOURS = number("CHANGEOVER_PATCH_NOTICE_HOURS", 24, minimum=0)

SPECTACULAR_SETTINGS["ENUM_NAME_OVERRIDES"] |= {  # type: ignore[operator]
    "NoticeKindEnum": "fleet.models.NoticeKind",
    "NoticeStateEnum": "fleet.models.NoticeState",
    "OperationStateEnum": "provisioning.models.OperationState",
    "TargetStateEnum": "fleet.models.TargetState",
}
