from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from django.contrib import messages
from django.forms import Form
from django.http import HttpRequest, QueryDict

from controlplane.accounts.models import User
from controlplane.refusals import Refusal

# In the session, if several people come in as this one user. Nothing personal is kept for them.
SHARED_LOGIN = "is_shared_login"
# In the session: the id of the user whom the identity provider has vouched for in it.
VOUCHED_FOR = "vouched_for"


def user_of(request: HttpRequest) -> User:
    """Returns the logged-in user. Middleware has turned away everyone else."""
    return cast(User, request.user)


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


@contextmanager
def refusals_in(form: Form) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        form.add_error(refusal.field if refusal.field in form.fields else None, str(refusal))


@contextmanager
def refusals_as_messages(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        messages.error(request, str(refusal))
