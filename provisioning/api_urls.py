"""The features' REST routes."""

from django.urls import include, path

urlpatterns = [
    # First, or `copy-in` would be taken for a database's id.
    path("", include("provisioning.imports.api")),
    path("", include("provisioning.imports.watch_api")),
    path("", include("provisioning.databases.api")),
    path("", include("provisioning.pausing.api")),
    path("", include("provisioning.restores.api")),
    path("", include("provisioning.backups.api")),
    path("", include("provisioning.rolling.api")),
    path("", include("provisioning.membership.api")),
    path("", include("provisioning.sharding.api")),
    path("", include("provisioning.operations.api")),
    path("", include("provisioning.catalogue.api")),
    path("", include("provisioning.catalogue.plan_api")),
    path("", include("provisioning.resizing.api")),
    path("", include("provisioning.hosts.api")),
    path("", include("provisioning.users.api")),
    path("", include("provisioning.options.api")),
    path("", include("provisioning.sandboxes.api")),
    path("", include("provisioning.tls.api")),
]
