"""The page that restores chosen collections. It shows the time and the new names before it starts."""

import hashlib
from contextlib import suppress
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import posted, refusals_in
from provisioning.backups import services as backups
from provisioning.drivers.contents import JOIN
from provisioning.models import Backup, Database
from provisioning.restores import collection_names as names
from provisioning.restores import collection_services as services
from provisioning.restores.forms import MomentFields
from provisioning.web.forms import AS_TYPED
from provisioning.web.frame import live_database
from provisioning.web.page_actions import start

MAX_OFFERED = 500


class Ticked(forms.MultipleChoiceField):
    def valid_value(self, value: str) -> bool:
        return True  # The service knows more names than are offered, and says more about the others.


class CollectionsForm(forms.Form):
    ticked = Ticked(label="Collections", required=False, widget=forms.CheckboxSelectMultiple)
    collections = forms.CharField(
        label="Other collections",
        required=False,
        max_length=names.MAX_TYPED,
        help_text="One per line, or separated by commas. "
        "For a collection in another MongoDB database, write billing.invoices.",
        widget=forms.Textarea(AS_TYPED | {"rows": 2}),
    )
    suffix = forms.CharField(
        required=False,
        max_length=200,
        help_text="Added to every name, such as _restored. "
        "Leave it empty if no collections with these names exist now.",
        widget=forms.TextInput(AS_TYPED),
    )

    def offer(self, keys: list[str]) -> None:
        if not keys:
            del self.fields["ticked"]
            self.fields["collections"].label = "Collections"
            return
        ticked: Any = self.fields["ticked"]
        ticked.choices = [(key, key.replace(JOIN, ".")) for key in keys[:MAX_OFFERED]]


class BackupCollectionsForm(CollectionsForm):
    field_order = ["backup"]
    backup = forms.UUIDField(widget=forms.HiddenInput)


class MomentCollectionsForm(CollectionsForm, MomentFields):
    field_order = ["at", "time_zone"]


def _backup_linked(request: HttpRequest, database: Database) -> Backup | None:
    """Returns the backup that the link names, or the newest for a database that has no oplog."""
    good = database.backups.good()
    if "backup" not in request.GET:
        return None if database.has_oplog else good.first()
    with suppress(ValueError):
        return good.filter(pk=UUID(request.GET["backup"])).first()
    return None


def _form(request: HttpRequest, database: Database, backup: Backup | None) -> CollectionsForm:
    form: CollectionsForm
    if backup:
        form = BackupCollectionsForm(posted(request), initial={"backup": backup.pk})
        form.offer(names.offered(backup.collections))
    else:
        form = MomentCollectionsForm(posted(request))
        # What was dropped before the newest backup is still in an older one.
        listings = database.backups.good().values_list("collections", flat=True)[:20]
        form.offer(names.offered({key for listing in listings for key in listing}))
    return form


def _review(seen: services.Preview) -> dict[str, Any]:
    made = [
        (names.label(each.database, each.name), names.label(each.database, each.new_name))
        for each in seen.choices
    ]
    point = seen.moment.timestamp() if seen.moment else seen.backup.pk
    digest = hashlib.sha256(repr((point, made)).encode()).hexdigest()
    return {"digest": digest, "as_of": seen.as_of, "made": made, "unlisted": seen.unlisted}


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = live_database(request, pk, Role.MEMBER)
    backup = _backup_linked(request, database)
    form, review = _form(request, database, backup), None
    if form.is_valid():
        given = dict(form.cleaned_data)
        given["collections"] = [*given.pop("ticked", ()), given["collections"]]
        with refusals_in(form):
            review = _review(services.preview(database, **given))
            # If the choice was edited since its review, the new one is reviewed first.
            if request.POST.get("confirmed") == review["digest"]:
                return start(request, lambda by: services.restore(by, database, **given))
    context = {
        "database": database,
        "tab": "backups",
        "form": form,
        "backup": backup,
        "is_backup_gone": "backup" in request.GET and not backup,
        "review": review,
        "policy": getattr(database, "backup_policy", None),
        "window": None if backup else backups.window_of(database),
    }
    return render(request, "provisioning/backups/restore_collections.html", context)
