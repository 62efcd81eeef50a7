"""The operator's pages for a deployment that runs elsewhere."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from controlplane.accounts import access
from controlplane.accounts.models import Team
from controlplane.accounts.services.teams import choices_for
from controlplane.accounts.views.conventions import posted, refusals_in, user_of
from insights.watching import services
from provisioning.web.forms import SecretTextarea
from provisioning.web.frame import FRAMED


class ConnectionStringForm(forms.Form):
    uri = forms.CharField(
        label="Connection string",
        widget=SecretTextarea(
            {
                "rows": 3,
                "autocomplete": "off",
                "autocapitalize": "off",
                "spellcheck": "false",
                "placeholder": "mongodb://monitor:password@db1.example.com,db2.example.com/?replicaSet=rs0",
            }
        ),
        help_text="For a user with the role clusterMonitor. It is stored encrypted, and never shown again.",
    )


class WatchForm(ConnectionStringForm):
    name = forms.CharField()
    team = forms.ModelChoiceField(
        Team.objects.order_by("name"),
        help_text="The team sees the charts, and its notification channels get the alerts. "
        "For a team that is not "
        "listed, start from its page.",
    )
    field_order = ["name", "team", "uri"]


@sensitive_post_parameters("uri")
@require_http_methods(["GET", "HEAD", "POST"])
def watch(request: HttpRequest, team_id: UUID | None = None) -> HttpResponse:
    user = user_of(request)
    access.require_operator(user)
    chosen = team_id or Team.objects.filter(memberships__user=user).values_list("pk", flat=True).first()
    form = WatchForm(posted(request), initial={"team": chosen})
    form.fields["team"].widget.choices = [(team.pk, team.name) for team in choices_for(user, chosen)]
    if form.is_valid():
        with refusals_in(form):
            given = form.cleaned_data
            database = services.watch(user, given["name"], given["uri"], given["team"].pk)
            messages.success(request, f"Changeover now watches {database}.")
            return redirect("insights:charts", database.pk)
    return render(request, "insights/watch.html", {"form": form})


@sensitive_post_parameters("uri")
@require_http_methods(["GET", "HEAD", "POST"])
def reconnect(request: HttpRequest, pk: UUID) -> HttpResponse:
    user = user_of(request)
    database = access.fetch(user, FRAMED.live().filter(deployment__managed=False), pk)
    access.require_operator(user)
    form = ConnectionStringForm(posted(request))
    if form.is_valid():
        with refusals_in(form):
            services.reconnect(user, database, form.cleaned_data["uri"])
            messages.success(request, "The connection string is replaced.")
            return redirect("insights:charts", pk)
    return render(request, "insights/reconnect.html", {"database": database, "tab": "charts", "form": form})
