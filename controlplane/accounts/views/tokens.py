from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from controlplane.accounts.forms import TokenForm
from controlplane.accounts.services import tokens
from controlplane.accounts.views import shown_once
from controlplane.accounts.views.conventions import posted, refusals_in, user_of


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def token_list(request: HttpRequest) -> HttpResponse:
    user, form = user_of(request), TokenForm(posted(request))
    if form.is_valid():
        with refusals_in(form):
            secret = tokens.create_token(user, **form.cleaned_data)
            return shown_once.redirect_with(request, request.path, secret)
    context = {"tokens": tokens.live_tokens(user), "form": form, "url": settings.PUBLIC_URL}
    return shown_once.show(
        request, lambda secret: render(request, "accounts/tokens.html", context | {"secret": secret})
    )


@require_POST
def revoke_token(request: HttpRequest, token_id: UUID) -> HttpResponse:
    token = get_object_or_404(tokens.live_tokens(user_of(request)), id=token_id)
    tokens.revoke_token(token)
    messages.success(request, f"The token {token} is revoked.")
    return redirect("accounts:tokens")
