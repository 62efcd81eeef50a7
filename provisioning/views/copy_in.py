"""The page that copies a database in from a connection string."""

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from controlplane.accounts import access
from controlplane.accounts.views.conventions import posted, refusals_in, user_of
from provisioning.services.copy_in import copy_in
from provisioning.views.databases import teams_to_create_in
from provisioning.views.forms import AS_TYPED, NewDatabaseForm, SecretTextarea
from provisioning.views.starting import start

EXAMPLE = "mongodb+srv://reader:password@cluster.example.com/shop"


class CopyInForm(NewDatabaseForm):
    uri = forms.CharField(
        label="Connection string of the source",
        widget=SecretTextarea(AS_TYPED | {"rows": "3", "placeholder": EXAMPLE}),
        help_text="With the database's name in its path, and a user that can read it. "
        "It is never shown again, and is forgotten when the copy ends.",
    )


@sensitive_post_parameters("uri")
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if not (teams := teams_to_create_in(user)):
        raise PermissionDenied("This needs the member role in a team. Ask an owner, or create a team.")
    form = CopyInForm(posted(request), teams)
    if form.is_valid():
        given = dict(form.cleaned_data)
        team = access.acting_team(user, given.pop("team", teams[0].pk))
        with refusals_in(form):
            return start(request, lambda by: copy_in(by, team, **given))
    return render(request, "provisioning/databases/copy_in.html", {"form": form})
