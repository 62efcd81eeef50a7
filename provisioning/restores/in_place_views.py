"""The page that restores a database in place. It shows what will be discarded before it asks for the name."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import posted, refusals_in
from controlplane.times.reader import as_read
from provisioning.backups import services as backups
from provisioning.backups.taking import SWITCH_BACKUP_DAYS
from provisioning.models import Database
from provisioning.restores import services
from provisioning.restores.forms import MomentFields
from provisioning.web.forms import NameConfirmationForm
from provisioning.web.frame import live_database
from provisioning.web.page_actions import start


class BackupChoiceForm(forms.Form):
    backup = forms.UUIDField(widget=forms.Select)


def _point_form(request: HttpRequest, database: Database) -> forms.Form:
    if "backup" not in request.GET:
        return MomentFields(posted(request))
    # The link has named the backup, so its review can be shown at once.
    form = BackupChoiceForm(request.POST or request.GET)
    form.fields["backup"].widget.choices = [(b.pk, f"{b} ({b.version})") for b in database.backups.good()]
    return form


def _review(moment: datetime, version: str) -> dict[str, Any]:
    return {"iso": moment.isoformat(), "words": as_read(moment), "at": moment, "version": version}


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = live_database(request, pk, Role.OWNER)
    form, review = _point_form(request, database), None
    confirmation = NameConfirmationForm(None, database, "restored")
    if form.is_valid():
        with refusals_in(form):
            review = _review(*services.preview_in_place(database, **form.cleaned_data))
            # If the choice was edited since its review, the new one is reviewed first.
            if request.POST.get("confirmed") == review["iso"]:
                confirmation = NameConfirmationForm(request.POST, database, "restored")
                if confirmation.is_valid():
                    return start(
                        request, lambda by: services.restore_in_place(by, database, **form.cleaned_data)
                    )
    context = {
        "database": database,
        "tab": "backups",
        "form": form,
        "confirmation": confirmation,
        "review": review,
        "kept_days": SWITCH_BACKUP_DAYS,
        "policy": getattr(database, "backup_policy", None),
        "window": backups.window_of(database) if "at" in form.fields else None,
    }
    return render(request, "provisioning/backups/restore_in_place.html", context)
