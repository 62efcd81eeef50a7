from django.urls import path

from insights.api.metrics import MetricsView
from insights.api.watching import WatchViewSet

urlpatterns = [
    path("deployments/watch/", WatchViewSet.as_view({"post": "create"}), name="watch"),
    path("deployments/<uuid:pk>/watch/", WatchViewSet.as_view({"put": "update"}), name="reconnect"),
    path("metrics/", MetricsView.as_view(), name="metrics"),
]
