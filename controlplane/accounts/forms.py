from base64 import b32encode
from typing import Any

from allauth.account import forms as allauth
from allauth.mfa.base import forms as codes
from allauth.mfa.totp.forms import ActivateTOTPForm
from allauth.mfa.webauthn import forms as passkeys
from django import forms
from django.contrib.auth.password_validation import validate_password
from django.http import HttpRequest
from django.utils.crypto import salted_hmac
from fido2.webauthn import AuthenticationResponse, RegistrationResponse

from controlplane.accounts.addresses import clean_address
from controlplane.accounts.models import Role, User
from controlplane.accounts.services import tokens, users
from controlplane.refusals import Refusal
from controlplane.text import one_line
from controlplane.times.forms import DurationField

PASSWORD_HELP = "At least 10 characters, and not a common password."


class AddressField(forms.CharField):
    """An email field without type=email, with which browsers refuse a pasted `Name <address>`."""

    def __init__(self, autocomplete: str = "username") -> None:
        hints = {"inputmode": "email", "autocomplete": autocomplete, "autocapitalize": "none"}
        super().__init__(label="Email", widget=forms.TextInput(hints | {"spellcheck": "false"}))

    def clean(self, value: Any) -> str:
        try:
            return clean_address(super().clean(value))
        except Refusal as refusal:
            raise forms.ValidationError(str(refusal), refusal.code) from None


class AccountForm(forms.Form):
    """Gives allauth's forms this product's address field and wording."""

    labels = {
        "oldpassword": "Current password",
        "password1": "New password",
        "password2": "New password, again",
    }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, field in self.fields.items():
            field.widget.attrs.pop("placeholder", None)
            field.label = self.labels.get(name, field.label)
            field.help_text = PASSWORD_HELP if name == "password1" else ""
        for name in self.fields.keys() & {"login", "email"}:
            self.fields[name] = AddressField()


class LoginForm(AccountForm, allauth.LoginForm):
    pass


class ChangePasswordForm(AccountForm, allauth.ChangePasswordForm):
    pass


class ResetRequestForm(AccountForm, allauth.ResetPasswordForm):
    pass


class ResetForm(AccountForm, allauth.ResetPasswordKeyForm):
    def save(self) -> None:
        users.reset_password(self.user, self.cleaned_data["password1"])


class SignupForm(AccountForm, allauth.SignupForm):
    def save(self, request: HttpRequest) -> User:
        return users.sign_up(self.cleaned_data["email"], self.cleaned_data["password1"])


class ConfirmPasswordForm(AccountForm, allauth.ReauthenticateForm):
    pass


class CodeField(forms.CharField):
    def __init__(self) -> None:
        hints = {"autocomplete": "one-time-code", "inputmode": "numeric", "autofocus": True}
        super().__init__(label="Code", max_length=40, widget=forms.TextInput(hints))

    def to_python(self, value: Any) -> str:
        """Keeps only the digits, of whichever script. Apps show `123 456`, and a paste brings more."""
        typed = super().to_python(value) or ""
        return "".join(str(int(each)) for each in typed if each.isdecimal()) or typed


class SecondStepForm(codes.AuthenticateForm):
    code = CodeField()


class ConfirmCodeForm(codes.ReauthenticateForm):
    code = CodeField()


class AuthenticatorAppForm(ActivateTOTPForm):
    code = CodeField()
    secret: str

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # allauth keeps its secret in the session, which SQL holds unencrypted. So that is only the seed.
        self.secret = b32encode(salted_hmac(__name__, self.secret, algorithm="sha256").digest()[:20]).decode()
        # On a phone, the keyboard would cover the key.
        del self.fields["code"].widget.attrs["autofocus"]


class CredentialField(forms.JSONField):
    """The browser's answer for a passkey. allauth crashes on one that lacks a part."""

    def __init__(self, kind: type[AuthenticationResponse | RegistrationResponse]) -> None:
        super().__init__(widget=forms.HiddenInput)
        self.kind = kind

    def validate(self, value: Any) -> None:
        super().validate(value)
        try:
            self.kind.from_dict(value)
        except Exception:  # Its parsers of JSON, CBOR and bytes share no narrower one.
            raise forms.ValidationError("This is not a valid response from a passkey.", "invalid") from None


class SecondStepPasskeyForm(passkeys.AuthenticateWebAuthnForm):
    credential = CredentialField(AuthenticationResponse)


class ConfirmPasskeyForm(passkeys.ReauthenticateWebAuthnForm):
    credential = CredentialField(AuthenticationResponse)


class PasskeyForm(passkeys.AddWebAuthnForm):
    credential = CredentialField(RegistrationResponse)
    name = forms.CharField(max_length=80, required=False, help_text="Such as the device that holds it.")

    def clean_name(self) -> str:
        self.cleaned_data["name"] = one_line(self.cleaned_data["name"])
        return super().clean_name()


class JoinForm(AccountForm):
    password1 = forms.CharField(
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )
    password2 = forms.CharField(strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"}))

    def clean(self) -> dict[str, Any]:
        if self.data.get("password1") != self.data.get("password2"):
            self.add_error("password2", "You must type the same password each time.")
        return self.cleaned_data


class TeamForm(forms.Form):
    name = forms.CharField(label="Team name", max_length=80)


class RoleForm(forms.Form):
    role = forms.TypedChoiceField(choices=Role.choices, coerce=Role, initial=Role.MEMBER)


class InvitationForm(RoleForm):
    email = AddressField(autocomplete="off")

    field_order = ["email"]


class ExpiryForm(forms.Form):
    days = DurationField(
        "days",
        label="Expires after",
        min_value=1,
        max_value=tokens.MOST_DAYS,
        suggestions=[f"{days} days" for days in (7, 30, tokens.DEFAULT_DAYS, tokens.MOST_DAYS)],
        initial=tokens.DEFAULT_DAYS,
    )


class TokenForm(ExpiryForm):
    name = forms.CharField(label="Token name", max_length=80)

    field_order = ["name"]


class ServiceAccountForm(RoleForm, ExpiryForm):
    name = forms.CharField(label="Service account name", max_length=80)

    field_order = ["name", "role"]

    def __init__(self, data: Any = None) -> None:
        # The team's page has other fields of these names.
        super().__init__(data, auto_id="service_%s")
        self.fields["days"].label = "Token expires after"
