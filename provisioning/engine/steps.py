"""The steps that exist. An unfinished operation stores its step's name, so a released name must stay."""

from collections.abc import Callable
from dataclasses import dataclass

from django.conf import settings

from provisioning.engine.outcomes import Outcome
from provisioning.engine.run import Run

Action = Callable[[Run], Outcome]
Overdue = Callable[[Run, str], Outcome]
Deadline = Callable[[Run], float]


@dataclass(frozen=True)
class StepDefinition:
    action: Action
    deadline: Deadline
    # Given the last reason for waiting, once the deadline has passed.
    overdue: Overdue


STEPS: dict[str, StepDefinition] = {}
# Where the runner sends an operation whose own steps cannot end it.
LAST_RESORT = "operation_broken"


def step(overdue: Overdue, deadline: Deadline | None = None) -> Callable[[Action], Action]:
    def register(action: Action) -> Action:
        if action.__name__ in STEPS:
            raise ValueError(f"There are two steps named {action.__name__}.")
        seconds = deadline or (lambda run: settings.MEMBER_DEADLINE_SECONDS)
        STEPS[action.__name__] = StepDefinition(action, seconds, overdue)
        return action

    return register
