from rest_framework.routers import SimpleRouter

from provisioning.api import catalogue
from provisioning.api.databases import DatabaseViewSet
from provisioning.api.deployments import DeploymentViewSet
from provisioning.api.operations import OperationViewSet

router = SimpleRouter()
router.register("databases", DatabaseViewSet)
router.register("deployments", DeploymentViewSet)
router.register("operations", OperationViewSet)

urlpatterns = [*router.urls, *catalogue.urlpatterns]
