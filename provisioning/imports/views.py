"""The page that imports a database from a connection string."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from provisioning.databases.views import creation_page
from provisioning.imports.services import copy_in
from provisioning.web.forms import AS_TYPED, NewDatabaseForm, SecretTextarea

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
    return creation_page(request, "provisioning/databases/copy_in.html", CopyInForm, copy_in)


urlpatterns = [
    path("databases/copy-in/", page, name="copy_in"),
]
