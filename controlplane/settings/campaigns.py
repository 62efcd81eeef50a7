from controlplane.settings.api import SPECTACULAR_SETTINGS
from controlplane.settings.numbers import number

PATCH_NOTICE_HOURS = number("CHANGEOVER_PATCH_NOTICE_HOURS", 24, minimum=0)
# How long a version change is watched after it has succeeded. 0 turns that off.
AFTER_CHANGE_SECONDS = number("CHANGEOVER_AFTER_CHANGE_SECONDS", 600, minimum=0)

SPECTACULAR_SETTINGS["ENUM_NAME_OVERRIDES"] |= {  # type: ignore[operator]
    "NoticeKindEnum": "fleet.models.NoticeKind",
    "NoticeStateEnum": "fleet.models.NoticeState",
    "OperationStateEnum": "provisioning.models.OperationState",
    "TargetStateEnum": "fleet.models.TargetState",
}
