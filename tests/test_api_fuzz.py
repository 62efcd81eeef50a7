"""Schemathesis over every operation: no 500, and no answer that the schema does not describe."""

import pytest
import schemathesis
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished, request_started
from django.db import close_old_connections, transaction
from drf_spectacular.generators import SchemaGenerator
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks

from controlplane.accounts.models import ApiToken
from provisioning.drivers.unix_users import UnixUser
from provisioning.models import BackupPolicy
from provisioning.runtime import members
from tests.support.inside import database_on
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod
from tests.support.sealing import seal

pytestmark = pytest.mark.real

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
# Random text names nothing, and would be refused before the other fields are looked at.
KNOWN = {
    "collection": "orders",
    "id": "1",
    "document": "{_id: 1, total: 2}",
    "keys": "{total: 1}",
    "name": "orders",
    "plan": "production",
    "version": "8.0",
    "email": "someone@example.com",
}


@pytest.fixture(scope="module")
def servers():
    with PlainSet(shared_mongod("8.0.23"), [{}], auth=True) as running:
        yield running


@pytest.fixture
def schema():
    document = SchemaGenerator().get_schema(public=True)
    loaded = schemathesis.openapi.from_dict(document)
    loaded.app = WSGIHandler()
    # As Django's own test client does: they would end the test's transaction.
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield loaded
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


@pytest.fixture
def sealed(servers, db, monkeypatch):
    """Requests name addresses and programs at random, so only the test's own server can be reached."""
    seal(monkeypatch, {("127.0.0.1", member.port) for member in servers.members})


@pytest.fixture
def rows(row_ids, servers, team, monkeypatch):
    """What each word of a path is followed by. The database is on a real server, and has data."""
    monkeypatch.setattr(members, "member_user", lambda: UnixUser(-1, -1))  # This home has none.
    database = database_on(servers, team, "fuzzed", fcv="8.0")
    database.deployment.members.update(wanted_version="8.0.23")
    database.users.create(username="app", password="the-password")
    BackupPolicy.objects.create(database=database)
    servers.client()[database.namespace].orders.insert_one({"_id": 1})
    return row_ids | {
        "databases": database.pk,
        "deployments": database.deployment_id,
    }


def real_path(operation, rows):
    words = operation.path.split("/")
    named = {word[1:-1]: rows[words[at - 1]] for at, word in enumerate(words) if word.startswith("{")}
    return {name: 0 if name == "number" else str(value) for name, value in named.items()}


def with_known_names(case):
    for given_fields in (case.body, case.query):
        if isinstance(given_fields, dict):
            given_fields |= {name: KNOWN[name] for name in KNOWN.keys() & given_fields.keys()}
    return case


def strategies(operation, rows, thorough):
    on_rows = {"path_parameters": real_path(operation, rows)}
    takes_fields = operation.body or operation.query
    yield operation.as_strategy(**on_rows).map(with_known_names)
    if takes_fields:
        yield operation.as_strategy(schemathesis.GenerationMode.NEGATIVE, **on_rows)
    if takes_fields and thorough:
        yield operation.as_strategy(**on_rows)
    if on_rows["path_parameters"] and thorough:
        yield operation.as_strategy()


def fuzz(cases, token, examples):
    """Returns the statuses that it saw. Every request meets the same rows."""
    seen = set()

    @settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases)
    def answers_within_the_schema(case):
        with transaction.atomic():
            response = case.call(headers={"Authorization": f"Bearer {token}"})
            transaction.set_rollback(True)
        seen.add(response.status_code)
        case.validate_response(response, checks=CHECKS)

    answers_within_the_schema()
    return seen


@pytest.mark.parametrize(
    ("role", "examples"),
    [
        ("operator", 2),
        pytest.param("operator", 25, marks=pytest.mark.slow),
        pytest.param("owner", 10, marks=pytest.mark.slow),
    ],
)
def test_every_answer_is_within_the_schema(schema, rows, sealed, request, role, examples):
    _, token = ApiToken.objects.create(user=request.getfixturevalue(role), expiry=None, name="Fuzz")
    operations = [result.ok() for result in schema.get_all_operations()]
    faults, succeeded = [], set()
    for operation in operations:
        for cases in strategies(operation, rows, thorough=examples > 2):
            try:
                if min(fuzz(cases, token, examples)) < 300:
                    succeeded.add(operation.label)
            except FailureGroup as fault:
                faults.append(f"{operation.label}: {fault.message}")
    assert not faults, "\n".join(faults)
    # Refusals alone would say little of the schema.
    assert len(succeeded) > len(operations) / 3
