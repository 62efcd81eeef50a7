from django.urls import path

from controlplane.accounts.api.events import Events
from controlplane.accounts.api.me import Me
from controlplane.accounts.api.teams import InvitationsViewSet, MembersViewSet, TeamsViewSet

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
    path("teams/<uuid:team_id>/invitations/", InvitationsViewSet.as_view({"get": "list", "post": "create"})),
    path("teams/<uuid:team_id>/invitations/<uuid:pk>/", InvitationsViewSet.as_view({"delete": "destroy"})),
]
