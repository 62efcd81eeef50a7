"""Run by test_races.py in a process of its own, on the SQL that its environment names."""

from concurrent.futures import ThreadPoolExecutor

from django.db import connection, transaction
from django.db.models import Count
from django.utils import timezone

from controlplane.accounts.models import User
from fleet.campaigns import patches, reconcile
from fleet.models import Campaign, Maintenance, Target
from fleet.notices import delivery
from provisioning.models import Deployment, Operation
from tests.support.campaigns.scene import Scene

WORKERS = 6
DATABASES = 8
PER_HOST = 2


def work(_):
    patches.start_due()
    for pk in Campaign.objects.values_list("pk", flat=True):
        Campaign.objects.filter(pk=pk).update(due_at=timezone.now())
        reconcile.tick(pk)
    delivery.send_due()
    connection.close()


def main():
    delivery.BATCH = 2
    scene = Scene(User.objects.create(email="operator@example.com", is_operator=True))
    for _ in range(DATABASES // 2):
        scene.dedicated(version="6.0.16", hosts=["one"])
        opted_in = scene.dedicated(version="8.0.23", hosts=["one"])
        Maintenance.objects.create(deployment=opted_in.deployment, auto_patch=True)
    scene.add_version("8.0.30")
    scene.order(version="7.0.34", canaries=0, max_per_host=PER_HOST)
    most = 0
    with ThreadPoolExecutor(WORKERS) as pool:
        for _ in range(5 * DATABASES):
            list(pool.map(work, range(WORKERS)))
            most = max(most, len(scene.changing))
            for change in scene.changes:
                with transaction.atomic():
                    Operation.objects.filter(pk=change.pk).update(state="succeeded")
                    Deployment.objects.filter(pk=change.deployment_id).update(
                        version=change.params["version"]
                    )
            if not Campaign.objects.filter(finished_at=None).exists():
                break
    delivery.send_due()
    states = dict(Target.objects.values_list("state").annotate(Count("pk")))
    print(Campaign.objects.count(), Operation.objects.count(), states["succeeded"], most)
