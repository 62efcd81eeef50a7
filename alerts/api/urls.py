from django.urls import path
from rest_framework.routers import SimpleRouter

from alerts.api.alerts import AlertsViewSet
from alerts.api.channels import AlertChannelsViewSet
from alerts.api.deliveries import DeliveriesViewSet
from alerts.api.rules import AlertRulesViewSet

router = SimpleRouter()
router.register("alerts", AlertsViewSet)
router.register("alert-channels", AlertChannelsViewSet)
router.register("deliveries", DeliveriesViewSet)

urlpatterns = [
    *router.urls,
    path("databases/<uuid:pk>/alert-rules/", AlertRulesViewSet.as_view({"get": "list"})),
    path(
        "databases/<uuid:pk>/alert-rules/<slug:kind>/",
        AlertRulesViewSet.as_view({"get": "retrieve", "patch": "partial_update", "delete": "destroy"}),
    ),
]
