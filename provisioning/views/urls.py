from django.urls import path

from provisioning.services.operations import cancel, pause, resume
from provisioning.views import (
    admin,
    backups,
    catalogue,
    changes,
    clusters,
    copy_in,
    databases,
    hosts,
    logins,
    operations,
    options,
    plans,
    shape,
    shared,
)

app_name = "provisioning"
urlpatterns = [
    path("", databases.database_list, name="databases"),
    path("databases/new/", databases.new, name="new_database"),
    path("databases/copy-in/", copy_in.page, name="copy_in"),
    path("databases/<uuid:pk>/", databases.overview, name="database"),
    path("databases/<uuid:pk>/admin/", admin.tab, name="admin"),
    path("databases/<uuid:pk>/admin/change-version/", changes.change_version, name="change_version"),
    path("databases/<uuid:pk>/admin/rehearse/", changes.rehearse, name="rehearse"),
    path("databases/<uuid:pk>/admin/finalize/", admin.finalize, name="finalize"),
    path("databases/<uuid:pk>/admin/restart/", admin.restart, name="restart"),
    path("databases/<uuid:pk>/admin/step-down/", admin.step_down, name="step_down"),
    path("databases/<uuid:pk>/admin/delete/", admin.delete, name="delete"),
    path("operations/<uuid:pk>/", operations.detail, name="operation"),
    path("operations/<uuid:pk>/pause/", operations.steer, {"how": pause}, name="pause"),
    path("operations/<uuid:pk>/resume/", operations.steer, {"how": resume}, name="resume"),
    path("operations/<uuid:pk>/cancel/", operations.steer, {"how": cancel}, name="cancel"),
    *backups.urlpatterns,
    *shape.urlpatterns,
    *clusters.urlpatterns,
    *catalogue.urlpatterns,
    *plans.urlpatterns,
    *hosts.urlpatterns,
    *logins.urlpatterns,
    *options.urlpatterns,
    *shared.urlpatterns,
]
