from django.urls import path

from insights.api import activity, console, indexes, logs, profiler, query_history
from insights.api.charts import ChartsViewSet
from insights.api.metrics import MetricsView
from insights.api.watching import WatchViewSet
from insights.rehearsal import api as rehearsal

urlpatterns = [
    path("databases/<uuid:pk>/charts/", ChartsViewSet.as_view({"get": "retrieve"}), name="charts"),
    path("deployments/watch/", WatchViewSet.as_view({"post": "create"}), name="watch"),
    path("deployments/<uuid:pk>/watch/", WatchViewSet.as_view({"put": "update"}), name="reconnect"),
    path("metrics/", MetricsView.as_view(), name="metrics"),
    *console.urlpatterns,
    *query_history.urlpatterns,
    *indexes.urlpatterns,
    *profiler.urlpatterns,
    *logs.urlpatterns,
    *activity.urlpatterns,
    *rehearsal.urlpatterns,
]
