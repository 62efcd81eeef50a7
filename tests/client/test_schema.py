"""Calls each of the client's methods with every argument, and compares it with the OpenAPI schema."""

import copy
import inspect
import re
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Any, Unpack, get_args, get_origin, get_type_hints, is_typeddict

import pytest
from drf_spectacular.generators import SchemaGenerator

from changeover_client import Client

METHODS = [name for name in vars(Client) if not name.startswith("_")]
JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
WORD = "X"


@pytest.fixture(scope="module")
def schema():
    return SchemaGenerator().get_schema(public=True)


def sample(hint):
    kind = get_origin(hint) or hint
    if kind is UnionType:
        return sample(get_args(hint)[0])
    return [sample(get_args(hint)[0])] if kind is list else {str: WORD, bool: True}.get(kind) or kind()


def arguments(method, only_required):
    given = {}
    for name, parameter in inspect.signature(method).parameters.items():
        if get_origin(parameter.annotation) is Unpack:
            [fields] = get_args(parameter.annotation)
            hints = get_type_hints(fields)
            given |= {n: sample(hints[n]) for n in (fields.__required_keys__ if only_required else hints)}
        elif parameter.default is parameter.empty or not only_required:
            given[name] = sample(parameter.annotation)
    return given


def request_of(name, only_required=False):
    sent = []

    def record(method, path, query=None, body=None, key=None, **_):
        sent.append((method, f"/api/v1/{path}", query or {}, body or {}, key))
        return {"results": [], "next": None}

    client = Client("http://127.0.0.1", "token")
    client.transport.request = record
    method = getattr(client, name)
    if isinstance(answer := method(**arguments(method, only_required)), Iterator):
        list(answer)
    [request] = sent
    return request


def resolved(schema, part):
    if "$ref" in part:
        return resolved(schema, schema["components"]["schemas"][part["$ref"].rpartition("/")[2]])
    if choices := part.get("allOf") or part.get("oneOf"):
        return resolved(schema, choices[0]) | {"nullable": part.get("nullable", False)}
    return part


def json_of(schema, holder):
    return resolved(schema, holder.get("content", {}).get("application/json", {}).get("schema", {}))


def misfits(schema, hint, part, where):
    """Yields each way in which a value of the schema's `part` may not be of the type `hint`."""
    part = resolved(schema, part)
    if hint is Any:
        return
    if get_origin(hint) is UnionType:
        hint, _ = get_args(hint)
    elif part.get("nullable"):
        yield f"{where} can be null"
    kind = dict if is_typeddict(hint) else list if get_origin(hint) is Iterator else get_origin(hint) or hint
    if part.get("type") != JSON_TYPES[kind]:
        yield f"{where} is {part.get('type')}"
    elif kind is list:
        yield from misfits(schema, get_args(hint)[0], part["items"], where)
    elif is_typeddict(hint):
        for name, inner in get_type_hints(hint).items():
            if name in part["properties"]:
                yield from misfits(schema, inner, part["properties"][name], f"{where}.{name}")
            else:
                yield f"{where}.{name} is missing"


def differences(schema, name):
    method, path, query, body, key = request_of(name)
    routes = {re.sub(r"\{\w+\}", WORD, template): route for template, route in schema["paths"].items()}
    if not (route := routes.get(path, {}).get(method.lower())):
        yield f"no route {method} {path}"
        return
    parameters = {parameter["name"] for parameter in route.get("parameters", [])}
    yield from (f"no parameter {each}" for each in query.keys() - parameters)
    is_dry_run = body.get("dry_run", False)
    if not is_dry_run and (key is not None) != ("Idempotency-Key" in parameters):
        yield "the Idempotency-Key differs"

    takes = json_of(schema, route.get("requestBody", {}))
    for field, value in body.items():
        if field not in takes.get("properties", {}):
            yield f"no field {field}"
        elif resolved(schema, takes["properties"][field]).get("type") != JSON_TYPES[type(value)]:
            yield f"the field {field} has another type"
    least = request_of(name, only_required=True)[3]
    yield from (f"{field} is required" for field in takes.get("required", []) if field not in least)

    if (returns := get_type_hints(getattr(Client, name))["return"]) is not NoneType:
        # Where a route also starts work, 200 is its dry run's answer.
        successes = [status for status in route["responses"] if status in ("200", "201", "202")]
        for status in ["200"] if is_dry_run else [each for each in successes if each != "200"] or ["200"]:
            answer = json_of(schema, route["responses"][status])
            is_list = get_origin(returns) in (list, Iterator)
            yield from misfits(
                schema, returns, answer["properties"]["results"] if is_list else answer, "answer"
            )


def test_every_method_fits_the_schema(schema):
    assert len(METHODS) > 40
    assert [(name, difference) for name in METHODS for difference in differences(schema, name)] == []


@pytest.mark.parametrize(
    ("method", "place", "value", "difference"),
    [
        ("connection", "paths|/api/v1/databases/{id}/connection/|get", None, "no route GET"),
        ("databases", "paths|/api/v1/databases/|get|parameters", [], "no parameter name"),
        ("create", "paths|/api/v1/databases/|post|parameters", [], "the Idempotency-Key differs"),
        ("create", "components|schemas|NewDatabaseRequest|properties|plan", None, "no field plan"),
        ("create", "components|schemas|NewDatabaseRequest|properties|plan|type", "integer", "another type"),
        ("create", "components|schemas|NewDatabaseRequest|required", ["team"], "team is required"),
        ("create", "components|schemas|Step|properties|title", None, "answer.steps.title is missing"),
        ("operations", "components|schemas|Operation|properties|reason|nullable", True, "reason can be null"),
        ("preview_change_version", "components|schemas|Preview|properties|ok|type", "string", "ok is string"),
    ],
)
def test_a_change_of_the_api_is_noticed(schema, method, place, value, difference):
    changed = holder = dict(schema)
    *way, last = place.split("|")
    for name in way:
        holder[name] = holder = copy.copy(holder[name])
    if value is None:
        del holder[last]
    else:
        holder[last] = value
    assert difference in " ".join(differences(changed, method))
