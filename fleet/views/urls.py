from fleet.views import autoscaling, campaigns, heroku, heroku_partner, overview, usage, windows

app_name = "fleet"
urlpatterns = [
    *overview.urlpatterns,
    *campaigns.urlpatterns,
    *windows.urlpatterns,
    *usage.urlpatterns,
    *autoscaling.urlpatterns,
    *heroku.urlpatterns,
    *heroku_partner.urlpatterns,
]
