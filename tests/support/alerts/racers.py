"""Run by test_races.py in a process of its own, on the SQL that its environment names."""

import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from alerts.models import Alert, Delivery
from alerts.rules.catalogue import RULES
from alerts.services import responses, tuning
from controlplane.accounts.models import Team
from provisioning.models import Database
from tests.support.accounts import make_user
from tests.support.alerts.scene import DOWN, Scene
from tests.support.pagerduty import OTHER_KEY

WORKERS = 8
DATABASES = 6


def race(scene, meanwhile=lambda: None):
    start = threading.Barrier(WORKERS + 1)

    def work():
        for _ in range(2):
            scene.evaluate()
            scene.deliver()

    def at_the_start(job):
        start.wait()
        job()
        connection.close()

    scene.sample()
    with ThreadPoolExecutor(WORKERS + 1) as pool:
        list(pool.map(at_the_start, [meanwhile, *[work] * WORKERS]))
    scene.deliver()


def main():
    scene = Scene(make_user("owner@example.com"), Team.objects.create(name="Acme"))
    for number in range(1, DATABASES):
        scene.add_database(f"db{number}")
    for database in Database.objects.all():
        tuning.tune(scene.user, database, RULES["member_down"], {"hold_seconds": 0, "clear_seconds": 0})
    scene.page()
    scene.end_operation("failed")

    def break_all():
        for member in scene.states:
            scene.set(member, **DOWN if member.number == 1 else {})

    def acknowledge_all():
        for alert in Alert.objects.open():
            responses.acknowledge(alert, scene.user)

    break_all()
    race(scene, lambda: scene.page(OTHER_KEY))
    race(scene, acknowledge_all)
    scene.heal()
    scene.end_operation("succeeded")
    race(scene)
    break_all()
    race(scene)
    # The team's acknowledge splits a shared alert into two rows of one occurrence.
    print(Alert.objects.filter(twin_of=None).count(), Delivery.objects.filter(state="metered").count())
