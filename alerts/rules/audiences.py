"""Whom an alert or a tuning is for. The sides are kept apart so that a team cannot silence the operators."""

from collections.abc import Mapping
from enum import StrEnum
from typing import TypeVar

Value = TypeVar("Value")


class Audience(StrEnum):
    TEAM = "team"
    OPERATORS = "operators"
    EVERYONE = "everyone"

    @property
    def sides(self) -> tuple["Audience", ...]:
        return SIDES if self == Audience.EVERYONE else (self,)


SIDES = (Audience.TEAM, Audience.OPERATORS)


def by_audience(by_side: Mapping[Audience, Value]) -> dict[Audience, Value]:
    """Joins the two sides into one entry for everyone, if they have the same value."""
    if len(by_side) == len(SIDES) and by_side[Audience.TEAM] == by_side[Audience.OPERATORS]:
        return {Audience.EVERYONE: by_side[Audience.TEAM]}
    return dict(by_side)
