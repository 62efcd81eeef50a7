from fleet.api import autoscaling, campaigns, heroku, usage, watches, windows

urlpatterns = [
    *campaigns.urlpatterns,
    *windows.urlpatterns,
    *watches.urlpatterns,
    *usage.urlpatterns,
    *autoscaling.urlpatterns,
    *heroku.urlpatterns,
]
