from django.urls import URLPattern, URLResolver, include, path, re_path
from drf_spectacular.views import SpectacularSwaggerSplitView

from controlplane import runbook
from controlplane.api.errors import NoSuchRoute
from controlplane.api.schema_view import SchemaView
from controlplane.health import healthz

reference = SpectacularSwaggerSplitView.as_view(url_name="api:schema", template_name="api_reference.html")
api: list[URLPattern | URLResolver] = [
    path("schema/", SchemaView.as_view(), name="schema"),
    path("docs/", reference, name="docs"),
    path("", include("controlplane.accounts.api.urls")),
    path("", include("fleet.api.urls")),
    path("", include("alerts.api.urls")),
    path("", include("insights.api.urls")),
    path("", include("provisioning.api_urls")),
]

handler500 = "controlplane.error_pages.server_error"

urlpatterns = [
    path("healthz", healthz, name="healthz"),
    path("runbook/", runbook.page, name="runbook"),
    path("api/v1/", include((api, "api"))),
    re_path(r"^api/", NoSuchRoute.as_view()),
    path("", include("controlplane.accounts.views.urls")),
    path("", include("fleet.views.urls")),
    path("", include("alerts.views.urls")),
    path("", include("insights.views.urls")),
    path("", include("provisioning.urls")),
]
