from fleet.api import autoscaling, campaigns, usage, windows

urlpatterns = [
    *campaigns.urlpatterns,
    *windows.urlpatterns,
    *usage.urlpatterns,
    *autoscaling.urlpatterns,
]
