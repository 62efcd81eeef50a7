"""Lets operators edit the list of server options that customers can choose."""

from dataclasses import asdict
from typing import Any

from django.db import IntegrityError, transaction
from django.forms.models import model_to_dict
from django.shortcuts import get_object_or_404

from controlplane.accounts.access import require_operator
from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.refusals import Conflict, Refusal
from controlplane.text import bare, one_line
from provisioning.domain import allowed_options
from provisioning.domain.options import MAX_OPTIONS
from provisioning.domain.text import listed
from provisioning.models import Version
from provisioning.models.options import AllowedOption


def entry(typed: str) -> AllowedOption:
    return get_object_or_404(AllowedOption, name=one_line(bare(typed)))


@transaction.atomic
def allow(actor: User, name: str, **fields: Any) -> AllowedOption:
    require_operator(actor)
    if AllowedOption.objects.count() >= MAX_OPTIONS:
        raise Conflict("too_many_options", f"At most {MAX_OPTIONS} options can be allowed. Delete one first.")
    row = AllowedOption(name=name)
    try:
        _store(row, fields)
    except IntegrityError:
        raise Conflict("option_exists", f"{row} is on the list already. Edit it.", field="name") from None
    record_event(row, "allowed_option.added", f"Allowed the option {row} on {_versions_text(row)}.", actor)
    return row


@transaction.atomic
def edit(actor: User, name: str, **fields: Any) -> AllowedOption:
    """Edits an allowed option. Values that customers have already chosen do not change."""
    require_operator(actor)
    row = AllowedOption.objects.select_for_update(no_key=True).get(pk=entry(name).pk)
    before = model_to_dict(row)
    _store(row, fields)
    if changed := [field for field, value in model_to_dict(row).items() if value != before[field]]:
        record_event(
            row,
            "allowed_option.edited",
            f"Changed {listed(changed)} of the option {row}, allowed on {_versions_text(row)}.",
            actor,
        )
    return row


@transaction.atomic
def delete(actor: User, name: str) -> None:
    require_operator(actor)
    row = entry(name)
    record_event(row, "allowed_option.deleted", f"Took {row} off the list of allowed options.", actor)
    row.delete()


def _store(row: AllowedOption, fields: dict[str, Any]) -> None:
    earlier = row.versions
    for field, value in fields.items():
        setattr(row, field, one_line(value) if isinstance(value, str) else value)
    if not row.title:
        raise Refusal("required", "Give the option a title.", field="title")
    row.name = allowed_options.checked_name(row.name, row.is_live)
    for field, value in asdict(
        allowed_options.checked_bounds(row.kind, row.minimum, row.maximum, row.words)
    ).items():
        setattr(row, field, list(value) if field == "words" else value)
    catalogue = list(Version.objects.values_list("version", flat=True))
    row.versions = allowed_options.checked_versions(row.versions, catalogue, earlier)
    row.save()


def _versions_text(row: AllowedOption) -> str:
    return listed(row.versions) or "no version"
