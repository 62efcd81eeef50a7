"""The operators' page for a host's certificate."""

from collections.abc import Callable

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_POST

from controlplane.accounts.models import User
from controlplane.accounts.views.conventions import posted, refusals_as_messages, refusals_in, user_of
from provisioning.hosts.views import host_named
from provisioning.models import Host
from provisioning.tls import host_certificates
from provisioning.tls.rules.uploads import MAX_PEM_LENGTH
from provisioning.web.forms import AS_TYPED, SecretTextarea


class CertificateForm(forms.Form):
    certificate = forms.CharField(
        label="Certificate and chain",
        required=False,
        widget=SecretTextarea({**AS_TYPED, "rows": 5, "placeholder": "-----BEGIN CERTIFICATE-----"}),
        help_text="In any order. Include the root, unless it is a public one.",
    )
    certificate_file = forms.FileField(label="Or the certificate's file", required=False)
    key = forms.CharField(
        label="Private key",
        required=False,
        widget=SecretTextarea({**AS_TYPED, "rows": 3}),
        help_text="Without a passphrase. It is stored encrypted, and never shown.",
    )
    key_file = forms.FileField(label="Or the key's file", required=False)

    def text(self, name: str) -> str:
        file = self.cleaned_data[f"{name}_file"]
        # Drop the zero bytes of a file that Windows saved as UTF-16. PEM itself is ASCII.
        read = (
            file.read(2 * MAX_PEM_LENGTH + 2).replace(b"\0", b"").decode("ascii", "replace") if file else ""
        )
        return f"{self.cleaned_data[name]}\n{read}"


@sensitive_post_parameters()
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest, pk: str) -> HttpResponse:
    host, form = host_named(request, pk), CertificateForm(posted(request), request.FILES or None)
    if form.is_valid():
        with refusals_in(form):
            host_certificates.install(user_of(request), host, form.text("certificate"), form.text("key"))
            messages.success(request, "The certificate has passed the checks, and is stored.")
            return redirect("provisioning:certificate", pk)
    context = {"host": host, "form": form, "held": host_certificates.of_host(host)}
    return render(request, "provisioning/hosts/certificate.html", context)


@require_POST
def act(request: HttpRequest, pk: str, how: Callable[[User, Host], None]) -> HttpResponse:
    host = host_named(request, pk)
    with refusals_as_messages(request):
        how(user_of(request), host)
    return redirect("provisioning:certificate", pk)


urlpatterns = [
    path("hosts/<slug:pk>/certificate/", page, name="certificate"),
    path(
        "hosts/<slug:pk>/certificate/issue/", act, {"how": host_certificates.issue}, name="issue_certificate"
    ),
    path(
        "hosts/<slug:pk>/certificate/activate/",
        act,
        {"how": host_certificates.activate},
        name="activate_certificate",
    ),
    path(
        "hosts/<slug:pk>/certificate/discard/",
        act,
        {"how": host_certificates.discard},
        name="discard_certificate",
    ),
]
