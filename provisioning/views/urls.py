from django.urls import path

from provisioning.views import admin, catalogue, databases, operations

app_name = "provisioning"
urlpatterns = [
    path("", databases.database_list, name="databases"),
    path("databases/<uuid:pk>/", databases.overview, name="database"),
    path("databases/<uuid:pk>/admin/", admin.tab, name="admin"),
    path("operations/<uuid:pk>/", operations.detail, name="operation"),
    *catalogue.urlpatterns,
]
