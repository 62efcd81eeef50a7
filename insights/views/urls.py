from django.urls import path

from insights.views import activity, charts, console, indexes, logs, profiler, watching

app_name = "insights"
urlpatterns = [
    path("databases/watch/", watching.watch, name="watch"),
    path("teams/<uuid:team_id>/watch/", watching.watch, name="watch"),
    path("databases/<uuid:pk>/watch/", watching.reconnect, name="reconnect"),
    path("databases/<uuid:pk>/charts/", charts.tab, name="charts"),
    *console.urlpatterns,
    *indexes.urlpatterns,
    *profiler.urlpatterns,
    *logs.urlpatterns,
    *activity.urlpatterns,
]
