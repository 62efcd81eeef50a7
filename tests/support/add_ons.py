"""Add-ons as rows, whose operations the test ends. test_with_servers.py lets real ones run."""

from itertools import count

from django.conf import settings
from django.test import Client

from controlplane.accounts.events import record_event
from fleet import tasks
from fleet.models import HerokuResource
from provisioning.models import Database, Deployment, Host, Operation
from provisioning.users.connection_strings import connection_uri
from tests.support.heroku import basic

PORTS = count(20000)


class AddOns:
    def __init__(self, heroku):
        self.heroku, self.client = heroku, Client(enforce_csrf_checks=True)
        Host.objects.update_or_create(pk=settings.HOST_ID, defaults={"name": "test", "capacity_mb": 10**6})

    def send(self, method, path="", body=None, authorization=None):
        headers = {"Authorization": basic() if authorization is None else authorization}
        headers["Accept"] = "application/vnd.heroku-addons+json; version=3"
        call = getattr(self.client, method)
        return call(f"/heroku/resources{path}", body or "", content_type="application/json", headers=headers)

    def provision(self, add_on):
        return self.send("post", body=add_on.order)

    def change_plan(self, add_on, plan):
        return self.send("put", f"/{add_on.id}", {"plan": plan})

    def deprovision(self, add_on):
        return self.send("delete", f"/{add_on.id}")

    def ordered(self, plan="production", **fields):
        add_on = self.heroku.add(plan, **fields)
        response = self.provision(add_on)
        assert response.status_code == 202, response.content
        return add_on

    def created(self, plan="production", **fields):
        add_on = self.ordered(plan, **fields)
        self.finish_creating(add_on)
        return add_on

    def provisioned(self, plan="production", **fields):
        add_on = self.created(plan, **fields)
        tasks.tend_heroku()
        assert add_on.state == "provisioned", resource_of(add_on).problem
        return add_on

    def finish_creating(self, add_on):
        deployment = database_of(add_on).deployment
        for member in deployment.members.filter(address=""):
            member.address, member.should_run = f"db.invalid:{next(PORTS)}", True
            member.save()
        Deployment.objects.filter(pk=deployment.pk).update(state="ready", fcv=deployment.version[:3])
        deployment.databases.update(sandbox_state="ready", has_served=True)
        end_operations(add_on)

    def signed_on(self, add_on, **how):
        browser = Client()
        response = browser.post("/heroku/sso", add_on.sign_on(**how))
        assert response.status_code == 302, response.content
        return browser


def resource_of(add_on):
    return HerokuResource.objects.get(pk=add_on.id)


def database_of(add_on):
    return Database.objects.get(heroku_resource=add_on.id)


def uri_of(add_on):
    return connection_uri(database_of(add_on))


def end_operations(add_on, state="succeeded", reason=""):
    for operation in Operation.objects.unfinished().filter(deployment=database_of(add_on).deployment):
        Operation.objects.filter(pk=operation.pk).update(state=state, reason=reason)
        record_event(operation, f"operation.{state}", reason)


def move_member(add_on):
    """With no operation and no event."""
    member = database_of(add_on).deployment.members.first()
    member.address = f"db.invalid:{next(PORTS)}"
    member.save()
