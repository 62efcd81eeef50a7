from fleet.views import autoscaling, campaigns, usage, windows

app_name = "fleet"
urlpatterns = [
    *campaigns.urlpatterns,
    *windows.urlpatterns,
    *usage.urlpatterns,
    *autoscaling.urlpatterns,
]
