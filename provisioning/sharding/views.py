"""A sharded cluster's Shards page."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import refusals_as_messages, refusals_in, user_of
from controlplane.refusals import Refusal
from provisioning.domain import cluster
from provisioning.models import Database, DeploymentState
from provisioning.sharding import new_shard, services
from provisioning.web.forms import AS_TYPED
from provisioning.web.frame import live_database
from provisioning.web.live import render_live
from provisioning.web.page_actions import start


class ShardCollectionForm(forms.Form):
    collection = forms.CharField(
        max_length=1000,
        widget=forms.TextInput(AS_TYPED),
        help_text="The collection is created if it does not exist.",
    )
    key = forms.CharField(
        label="Shard key",
        max_length=1000,
        widget=forms.TextInput(AS_TYPED),
        help_text="A hashed key has one field. A range key can have several, separated by commas.",
    )
    strategy = forms.ChoiceField(
        label="Spread by",
        choices=[
            (cluster.HASH, "Hash: writes spread evenly"),
            (cluster.RANGE, "Range: similar values stay together"),
        ],
    )

    def clean_key(self) -> list[str]:
        return [self.cleaned_data["key"]]


@never_cache
@require_safe
def tab(request: HttpRequest, pk: UUID) -> HttpResponse:
    return _page(request, live_database(request, pk, Role.VIEWER), ShardCollectionForm())


def _page(request: HttpRequest, database: Database, form: ShardCollectionForm) -> HttpResponse:
    context: dict[str, Any] = {"database": database, "tab": "shards", "form": form}
    try:
        context["distribution"] = services.distribution_of(database.deployment)
    except Refusal as refusal:
        context["refusal"] = refusal
    if database.deployment.is_sharded and database.state == DeploymentState.READY:
        context["may_change"] = access.may(user_of(request), Role.MEMBER, database.team_id)
        context["shard_price"] = new_shard.price(database)
    url = reverse("provisioning:shards", args=[database.pk])
    return render_live(request, "provisioning/clusters/tab.html", context, url, seconds=10)


@never_cache
def shard_collection(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = live_database(request, pk, Role.MEMBER)
    if request.method != "POST":
        return redirect("provisioning:shards", pk)
    if (form := ShardCollectionForm(request.POST)).is_valid():
        with refusals_in(form):
            return start(
                request, lambda by: services.shard_collection(by, database.deployment, **form.cleaned_data)
            )
    return _page(request, database, form)


def act(request: HttpRequest, pk: UUID, service: Any, **given: bool) -> HttpResponse:
    deployment = live_database(request, pk, Role.MEMBER).deployment
    if request.method == "POST":
        with refusals_as_messages(request):
            return start(request, lambda by: service(by, deployment, **given))
    return redirect("provisioning:shards", pk)


urlpatterns = [
    path("databases/<uuid:pk>/shards/", tab, name="shards"),
    path("databases/<uuid:pk>/shards/collection/", shard_collection, name="shard_collection"),
    path("databases/<uuid:pk>/shards/add/", act, {"service": services.add_shard}, name="add_shard"),
    *(
        path(
            f"databases/<uuid:pk>/shards/{verb}-balancer/",
            act,
            {"service": services.switch_balancer, "enabled": verb == "start"},
            name=f"{verb}_balancer",
        )
        for verb in ("start", "stop")
    ),
]
