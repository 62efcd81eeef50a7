from rest_framework.routers import SimpleRouter

from provisioning.api import catalogue, hosts, logins, options, plans, shared, tls
from provisioning.api.backups import BackupViewSet
from provisioning.api.clusters import ClusterViewSet
from provisioning.api.copy_in import CopyInViewSet
from provisioning.api.databases import DatabaseViewSet
from provisioning.api.deployments import DeploymentViewSet
from provisioning.api.operations import OperationViewSet
from provisioning.api.restores import DatabaseBackupsViewSet
from provisioning.api.shape import ShapeViewSet

router = SimpleRouter()
# First, or its last word would be taken for a database's id.
router.register("databases/copy-in", CopyInViewSet, basename="copy-in")
router.register("databases", DatabaseViewSet)
router.register("databases", DatabaseBackupsViewSet, "restorable")
router.register("backups", BackupViewSet)
router.register("deployments", DeploymentViewSet)
router.register("deployments", ShapeViewSet, basename="shape")
router.register("deployments", ClusterViewSet, basename="cluster")
router.register("operations", OperationViewSet)

urlpatterns = [
    *router.urls,
    *catalogue.urlpatterns,
    *plans.urlpatterns,
    *hosts.urlpatterns,
    *logins.urlpatterns,
    *options.urlpatterns,
    *shared.urlpatterns,
    *tls.urlpatterns,
]
