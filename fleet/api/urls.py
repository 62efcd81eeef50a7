from fleet.api import autoscaling, campaigns, heroku, usage, windows

urlpatterns = [
    *campaigns.urlpatterns,
    *windows.urlpatterns,
    *usage.urlpatterns,
    *autoscaling.urlpatterns,
    *heroku.urlpatterns,
]
