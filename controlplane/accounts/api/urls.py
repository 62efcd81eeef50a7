from django.urls import include, path

from controlplane.accounts.api.events import Events
from controlplane.accounts.api.me import Me
from controlplane.accounts.api.service_accounts import ServiceAccountsViewSet
from controlplane.accounts.api.teams import InvitationsViewSet, MembersViewSet, TeamsViewSet

service_accounts = [
    path("", ServiceAccountsViewSet.as_view({"get": "list", "post": "create"})),
    path(
        "<int:account_id>/",
        ServiceAccountsViewSet.as_view({"get": "retrieve", "patch": "partial_update", "delete": "destroy"}),
    ),
    path("<int:account_id>/tokens/", ServiceAccountsViewSet.as_view({"post": "add_token"})),
    path(
        "<int:account_id>/tokens/<uuid:token_id>/", ServiceAccountsViewSet.as_view({"delete": "revoke_token"})
    ),
]

urlpatterns = [
    path("me/", Me.as_view()),
    path("events/", Events.as_view()),
    path("teams/", TeamsViewSet.as_view({"get": "list", "post": "create"})),
    path("teams/<uuid:pk>/", TeamsViewSet.as_view({"get": "retrieve", "patch": "partial_update"})),
    path("teams/<uuid:team_id>/members/", MembersViewSet.as_view({"get": "list"})),
    path(
        "teams/<uuid:team_id>/members/<int:user_id>/",
        MembersViewSet.as_view({"patch": "partial_update", "delete": "destroy"}),
    ),
    path("teams/<uuid:team_id>/service-accounts/", include(service_accounts)),
    path("teams/<uuid:team_id>/invitations/", InvitationsViewSet.as_view({"get": "list", "post": "create"})),
    path("teams/<uuid:team_id>/invitations/<uuid:pk>/", InvitationsViewSet.as_view({"delete": "destroy"})),
]
