from django.urls import path

from alerts.views import alerts, channels, databases, pagerduty

app_name = "alerts"
urlpatterns = [
    path("alerts/", alerts.open_alerts, name="open"),
    path("alerts/history/", alerts.history, name="history"),
    path("alerts/count/", alerts.bell, name="bell"),
    path("alerts/<uuid:pk>/", alerts.detail, name="alert"),
    path("alerts/<uuid:pk>/acknowledge/", alerts.acknowledge, name="acknowledge"),
    path("alerts/<uuid:pk>/snooze/", alerts.snooze, name="snooze"),
    path("alerts/deliveries/", channels.deliveries, name="deliveries"),
    path("alerts/settings/", channels.settings, name="settings"),
    path("alerts/settings/new/<slug:kind>/", channels.add, name="add_channel"),
    path("alerts/settings/<uuid:pk>/", channels.change, name="change_channel"),
    path("alerts/settings/<uuid:pk>/delete/", channels.delete, name="delete_channel"),
    path("alerts/settings/<uuid:pk>/test/", channels.send_test, name="test_channel"),
    path("alerts/settings/<uuid:pk>/rotate-secret/", channels.rotate_secret, name="rotate_channel_secret"),
    path("alert-channels/<uuid:pk>/pagerduty/", pagerduty.receive, name="pagerduty_event"),
    path("databases/<uuid:pk>/alerts/", databases.tab, name="database"),
    path("databases/<uuid:pk>/alerts/<slug:kind>/", databases.rule, name="rule"),
]
