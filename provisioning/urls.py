"""The features' pages."""

from django.urls import include, path

app_name = "provisioning"
urlpatterns = [
    path("", include("provisioning.databases.views")),
    path("", include("provisioning.pausing.views")),
    path("", include("provisioning.imports.views")),
    path("", include("provisioning.imports.watch_views")),
    path("", include("provisioning.rolling.views")),
    path("", include("provisioning.operations.views")),
    path("", include("provisioning.backups.views")),
    path("", include("provisioning.restores.views")),
    # Here for its name, `provisioning:rehearse`, which the plan of a version change links to.
    path("", include("insights.rehearsal.views")),
    path("", include("provisioning.membership.views")),
    path("", include("provisioning.sharding.views")),
    path("", include("provisioning.catalogue.views")),
    path("", include("provisioning.catalogue.plan_views")),
    path("", include("provisioning.resizing.views")),
    path("", include("provisioning.hosts.views")),
    path("", include("provisioning.users.views")),
    path("", include("provisioning.options.views")),
    path("", include("provisioning.sandboxes.views")),
    path("", include("provisioning.tls.views")),
    path("", include("provisioning.tls.certificate_views")),
]
