from django.urls import path

from insights.views import charts, watching

app_name = "insights"
urlpatterns = [
    path("databases/watch/", watching.watch, name="watch"),
    path("databases/<uuid:pk>/watch/", watching.reconnect, name="reconnect"),
    path("databases/<uuid:pk>/charts/", charts.tab, name="charts"),
]
