from allauth.account import views as allauth
from django.urls import URLPattern, URLResolver, include, path, re_path
from django.views.generic import RedirectView

from controlplane.accounts.views import (
    activity,
    invitations,
    login,
    service_accounts,
    single_sign_on,
    teams,
    tokens,
    two_factor,
)

# allauth finds these by name. Its pages for adding and changing addresses are left out on purpose:
# an address is an identity here, which invitations are bound to.
logins: list[URLPattern | URLResolver] = [
    *two_factor.urlpatterns,
    path("oidc/login/", single_sign_on.start, name="oidc_login"),
    path("oidc/callback/", single_sign_on.callback, name="oidc_callback"),
    path("login/", login.Login.as_view(), name="account_login"),
    path("logout/", allauth.logout, name="account_logout"),
    path("inactive/", allauth.account_inactive, name="account_inactive"),
    path("signup/", login.Signup.as_view(), name="account_signup"),
    path("password/change/", login.ChangePassword.as_view(), name="account_change_password"),
    path(
        "password/set/",
        RedirectView.as_view(pattern_name="account_reset_password"),
        name="account_set_password",
    ),
    path("password/reset/", login.RequestReset.as_view(), name="account_reset_password"),
    path("password/reset/done/", login.reset_requested, name="account_reset_password_done"),
    path(
        "password/reset/key/done/", RedirectView.as_view(url="/"), name="account_reset_password_from_key_done"
    ),
    re_path(
        r"^password/reset/key/(?P<uidb36>[0-9A-Za-z]+)-(?P<key>.+)/$",
        login.Reset.as_view(),
        name="account_reset_password_from_key",
    ),
]

service_account = [
    path("role/", service_accounts.change_role, name="change_service_role"),
    path("delete/", service_accounts.delete, name="delete_service_account"),
    path("tokens/", service_accounts.add_token, name="add_service_token"),
    path("tokens/<uuid:token_id>/revoke/", service_accounts.revoke_token, name="revoke_service_token"),
]

team: list[URLPattern | URLResolver] = [
    path("", teams.team_detail, name="team"),
    path("rename/", teams.rename, name="rename_team"),
    path("two-factor/", teams.require_two_factor, name="require_two_factor"),
    path("members/<int:user_id>/role/", teams.change_role, name="change_role"),
    path("members/<int:user_id>/remove/", teams.remove_member, name="remove_member"),
    path("members/<int:user_id>/readmit/", teams.readmit, name="readmit"),
    path("members/<int:user_id>/dismiss/", teams.dismiss, name="dismiss"),
    path("invitations/", teams.invite, name="invite"),
    path("invitations/<uuid:invitation_id>/revoke/", teams.revoke_invitation, name="revoke_invitation"),
    path("service-accounts/", service_accounts.create, name="create_service_account"),
    path("service-accounts/<int:account_id>/", include(service_account)),
]

pages: list[URLPattern | URLResolver] = [
    path("activity/", activity.activity, name="activity"),
    path("invitations/<slug:secret>/", invitations.invitation, name="invitation"),
    path("teams/", teams.team_list, name="teams"),
    path("teams/<uuid:team_id>/", include(team)),
    path("tokens/", tokens.token_list, name="tokens"),
    path("tokens/<uuid:token_id>/revoke/", tokens.revoke_token, name="revoke_token"),
]

urlpatterns = [path("accounts/", include(logins)), path("", include((pages, "accounts")))]
