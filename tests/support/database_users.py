"""Manages a database's users by REST, and tries their logins."""

from contextlib import contextmanager
from datetime import timedelta

import pymongo
import time_machine
from django.utils import timezone
from pymongo.errors import OperationFailure

from provisioning.users import sync

UNAUTHORIZED, LOGIN_REFUSED = 13, 18


class Users:
    def __init__(self, api, database):
        self.api, self.database, self.root = api, database, f"/api/v1/databases/{database.pk}"

    def post(self, route, status, **body):
        answer = self.api.post(f"{self.root}/users/{route}", body)
        assert answer.status_code == status, answer.text
        return answer.json()

    def add(self, name, rights="read_write"):
        return self.post("", 201, name=name, rights=rights)["uri"]

    def remove(self, name):
        return self.api.delete(f"{self.root}/users/{name}/").status_code

    def get(self, route):
        return self.api.get(f"{self.root}/{route}").json()

    @property
    def states(self):
        return {user["name"]: user["state"] for user in self.get("users/")["results"]}


@contextmanager
def data_at(uri):
    with pymongo.MongoClient(uri, timeoutMS=60_000) as client:
        yield client.get_default_database()


def refusal_of_write(uri):
    with data_at(uri) as data:
        try:
            data.notes.insert_one({})
        except OperationFailure as error:
            return error.code
    return None


def tend_after(**time):
    with time_machine.travel(timezone.now() + timedelta(**time)):
        sync.reconcile()
