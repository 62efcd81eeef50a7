"""Separates the options that a customer chose from those that operators set.

The choices are two sections of the options, so they go wherever options go: into a member's row, a backup, a
restore and a trial start. An operator's option always has a dot in its name, and the sections have none.
"""

from collections.abc import Mapping
from typing import Any

# LIVE is left out of a spec's stamp, since those options are set on a running process.
AT_START, LIVE = SECTIONS = ("chosen_at_start", "chosen_live")

Options = Mapping[str, Any]


def of_operators(options: Options) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in SECTIONS}


def of_customer(options: Options) -> dict[str, Any]:
    return {name: value for section in SECTIONS for name, value in options.get(section, {}).items()}


def flat(options: Options) -> dict[str, Any]:
    """Returns the options that mongod is given. The operator's value overrides the customer's."""
    return of_customer(options) | of_operators(options)


def stamped(options: Options) -> dict[str, Any]:
    """Returns the options that only a restart changes."""
    return {name: value for name, value in options.items() if name != LIVE}


def sections(options: Options) -> dict[str, Any]:
    """Returns the customer's non-empty sections, so that removing every choice restores the earlier stamp."""
    return {section: options[section] for section in SECTIONS if options.get(section)}


def replaced(options: Options, operators: Options | None, choices: Options | None) -> dict[str, Any]:
    """Replaces the operators' part of the options, the customer's, or both. None keeps a part."""
    kept = of_operators(options if operators is None else operators)
    return kept | sections(options if choices is None else choices)


def with_live(options: Options, live: Options) -> dict[str, Any]:
    return replaced(options, None, {**options, LIVE: dict(live)})
