"""Reads and changes a database's server options. The caller has checked the user's role."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import Q

from controlplane.refusals import Conflict, Refusal
from controlplane.text import bare
from provisioning.domain import choices, cluster
from provisioning.domain.allowed_options import Value, shown
from provisioning.domain.options import MAX_OPTIONS
from provisioning.domain.text import listed
from provisioning.models import Database, Deployment, Operation, OperationKind, Topology
from provisioning.models.options import AllowedOption
from provisioning.options.workflows import SET_OPTIONS, OptionsParams
from provisioning.rolling.params import RestartParams
from provisioning.rolling.workflows import RESTART
from provisioning.runtime import operations, readiness
from provisioning.runtime.operations import Requester


@dataclass(frozen=True)
class Setting:
    """One option of one database."""

    name: str
    # None if the option was chosen but is no longer allowed. It can then only be reset to the default.
    allowed: AllowedOption | None
    # None for the server's default.
    value: Value | None
    operators_value: Value | None
    restarts: bool

    @property
    def title(self) -> str:
        return self.allowed.title if self.allowed else self.name

    @property
    def is_open(self) -> bool:
        return self.allowed is not None and self.operators_value is None

    def checked(self, given: object) -> Value | None:
        if given is None or (isinstance(given, str) and bare(given).lower() in ("", "default")):
            return None
        value = self.allowed.bounds.read(given) if self.allowed else None
        # A form resubmits the current value, even one that could not be chosen today.
        if self.value is not None and (value == self.value or str(given).lower() == str(self.value).lower()):
            return self.value
        if not self.allowed:
            cause = f"{self.name} is no longer allowed on this version, and can only go back to the default."
            raise Refusal("option_not_allowed", cause, field=self.name)
        if self.operators_value is not None:
            cause = f"An operator has set {self.name} for this database. Ask an operator to change it."
            raise Conflict("set_by_operator", cause, field=self.name)
        if value is None:
            raise Refusal("invalid_value", f"{self.name} takes {self.allowed.bounds}.", field=self.name)
        return value


@dataclass(frozen=True)
class Change:
    setting: Setting
    to: Value | None


@dataclass(frozen=True)
class Proposal:
    deployment: Deployment
    changes: list[Change]

    @property
    def restarts(self) -> bool:
        return any(change.setting.restarts for change in self.changes)

    @property
    def effect(self) -> str:
        if not self.restarts:
            return (
                "The change is applied to every running member. "
                "Nothing restarts, and no connection is closed."
            )
        if self.deployment.topology == Topology.STANDALONE:
            return (
                "The server restarts once, so reads and writes pause for a few seconds. "
                "If it does not come back, it gets its earlier options again."
            )
        return (
            "Every member restarts, one at a time, and the primary steps down. "
            "If one does not come back, the change is rolled back."
        )

    @property
    def sections(self) -> dict[str, Any]:
        """Returns the customer's sections of the deployment's options, with the changes applied."""
        found = {section: dict(self.deployment.options.get(section, {})) for section in choices.SECTIONS}
        for change in self.changes:
            name, allowed = change.setting.name, change.setting.allowed
            for section in found.values():
                section.pop(name, None)
            if allowed and change.to is not None:
                found[choices.LIVE if allowed.is_live else choices.AT_START][name] = change.to
        return choices.sections(found)


def require_own_server(database: Database) -> None:
    if database.is_sandbox:
        raise Conflict(
            "shared_server",
            "A sandbox shares its server with other databases, so it cannot set server options. "
            "To set them, clone it to a dedicated plan.",
        )
    if database.deployment.is_sharded:
        raise cluster.not_offered("options")
    if database.deployment.is_shared:
        cause = "This server holds sandboxes, so only operators can set its options, with a restart."
        raise Conflict("shared_server", cause)
    readiness.require_managed(database.deployment, "Changeover does not set its options")


def settings_of(database: Database) -> list[Setting]:
    require_own_server(database)
    return _settings(database.deployment)


def _settings(deployment: Deployment) -> list[Setting]:
    allowed = {option.name: option for option in AllowedOption.objects.on(deployment.version)}
    chosen, fixed = choices.of_customer(deployment.options), choices.of_operators(deployment.options)
    at_start = deployment.options.get(choices.AT_START, {})
    return [
        Setting(
            name,
            allowed.get(name),
            chosen.get(name),
            fixed.get(name),
            restarts=name in at_start or (name in allowed and not allowed[name].is_live),
        )
        for name in allowed | chosen
    ]


def propose(database: Database, options: Mapping[str, object]) -> Proposal:
    """Previews a change of options. An omitted option keeps its value, and None resets one."""
    require_own_server(database)
    return _propose(database.deployment, options)


def _propose(deployment: Deployment, options: Mapping[str, object]) -> Proposal:
    readiness.database_of(deployment)
    _refuse_overlap(deployment)
    if len(options) > MAX_OPTIONS:
        raise Refusal("invalid_options", f"At most {MAX_OPTIONS} options can be set.", field="options")
    settings, wanted = _settings(deployment), dict[str, Change]()
    for typed, given in options.items():
        setting = _find_setting(settings, typed, deployment.version)
        if setting.name in wanted:
            raise Refusal("invalid_options", f"{setting.name} is given twice.", field="options")
        wanted[setting.name] = Change(setting, setting.checked(given))
    if not (changes := [change for change in wanted.values() if change.to != change.setting.value]):
        raise Refusal("nothing_to_change", "The database has these options already.", field="options")
    return Proposal(deployment, changes)


def _find_setting(settings: list[Setting], typed: str, version: str) -> Setting:
    """Finds a setting by name. The section is optional, since MongoDB's manual omits it for parameters."""
    plain = bare(typed).lower()
    found = [s for s in settings if s.name == bare(typed)] or [
        s for s in settings if plain in (s.name.lower(), s.name.rpartition(".")[2].lower())
    ]
    if len(found) == 1:
        return found[0]
    names = listed([setting.name for setting in settings if setting.allowed]) or "none"
    cause = f"{typed[:120]!r} is not an option that operators allow on {version}. They allow {names}."
    raise Refusal("option_not_allowed", cause, field="options")


def _refuse_overlap(deployment: Deployment) -> None:
    """Refuses while a version or options change is unfinished: it would outdate this request's checks."""
    conflicting = Q(kind=OperationKind.CHANGE_VERSION) | Q(params__has_key="choices")
    if earlier := Operation.objects.unfinished().filter(conflicting, deployment=deployment).first():
        what = "version" if earlier.kind == OperationKind.CHANGE_VERSION else "options"
        raise Conflict("change_in_progress", f"“{earlier}” is changing the {what}. Wait for it to finish.")


@transaction.atomic
def choose(
    by: Requester, database: Database, options: Mapping[str, object], allow_restart: bool = True
) -> Operation:
    require_own_server(database)
    proposal = _propose(Deployment.locked(database.deployment_id), options)
    if proposal.restarts and not allow_restart:
        restarting = listed([change.setting.name for change in proposal.changes if change.setting.restarts])
        raise Conflict("restart_needed", f"Changing {restarting} needs a restart. Nothing was started.")
    changes = {change.setting.name: change.to for change in proposal.changes}
    summary = listed([f"{name.rpartition('.')[2]} to {shown(value)}" for name, value in changes.items()])
    if proposal.restarts:
        restart = RestartParams(choices=proposal.sections, changes=changes)
        return operations.enqueue(by, RESTART, database, f"Restart {database} to set {summary}", restart)
    params = OptionsParams(changes, proposal.sections)
    return operations.enqueue(by, SET_OPTIONS, database, f"Set {summary} on {database}", params)
