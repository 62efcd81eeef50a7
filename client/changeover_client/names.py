"""Finds teams, databases and operations by what a person calls them."""

import re
from contextlib import suppress
from uuid import UUID

from changeover_client.client import Client
from changeover_client.errors import BadInput, NotFound
from changeover_client.responses import Database, Operation, Team
from changeover_client.text import bare, one_line
from changeover_client.waiting import UNFINISHED


def as_id(typed: str) -> str | None:
    try:
        return str(UUID(bare(typed)))
    except ValueError:
        return None


def find_team(client: Client, typed: str) -> Team:
    """Returns the team with this name or id. Names are not unique, so the caller's own teams come first."""
    for teams in (client.me()["teams"], client.teams()):
        found = [team for team in teams if as_id(typed) == team["id"] or one_line(typed) == team["name"]]
        if len(found) == 1:
            return found[0]
        if found:
            ids = ", ".join(team["id"] for team in found[:10])
            raise BadInput("ambiguous_team", f"Several teams are named {typed!r}. Give one's id: {ids}.")
    raise NotFound("unknown_team", f"No team named {typed!r} is visible to you.")


def databases_named(client: Client, name: str) -> list[Database]:
    """Returns the databases of exactly this name, in all teams that the token can see."""
    if not (name := one_line(name)):
        # The API takes an empty filter for none, so a script's unset variable would match every database.
        raise BadInput("empty_name", "The database's name is empty.")
    if re.search(r"(?i)mongodb(\+srv)?://.*@", name):
        # Its password would go into a URL, and so into the logs of proxies.
        raise BadInput("invalid_name", "That is a connection string. Give the database's name.")
    return [database for database in client.databases(name=name) if database["name"] == name]


def find_database(client: Client, typed: str, team: str | None = None) -> Database:
    """Returns the database with this id, or with this name in `team` or else in the caller's own teams.

    An operator sees every team's databases, and a bare name must never hit a customer's.
    """
    teams = client.me()["teams"] if team is None else [find_team(client, team)]
    names = {each["id"]: each["name"] for each in teams}
    if database_id := as_id(typed):
        with suppress(NotFound):
            database = client.database(database_id)
            if team is None or database["team"] in names:
                return database
    visible = databases_named(client, typed)
    found = [database for database in visible if database["team"] in names]
    if len(found) == 1:
        return found[0]
    if found:
        choices = ", ".join(f"{database['id']} in {names[database['team']]}" for database in found)
        cause = f"Several of your teams have a database named {typed!r}. Name the team, or an id: {choices}."
        raise BadInput("ambiguous_database", cause)
    cause = f"There is no database {typed!r} in {' or '.join(names.values()) or 'a team of yours'}."
    if visible:
        ids = ", ".join(database["id"] for database in visible[:5])
        cause += f" Another team has one: name that team, or give the id ({ids})."
    raise NotFound("unknown_database", cause)


def unfinished_operations(client: Client, database: str) -> list[Operation]:
    """Returns a database's unfinished operations, oldest first."""
    found = {
        operation["id"]: operation
        for state in UNFINISHED
        for operation in client.operations(database=database, state=state)
    }
    return sorted(found.values(), key=lambda operation: operation["created_at"])


def find_operation(client: Client, typed: str, team: str | None = None) -> Operation:
    """Returns the operation with this id, or a database's one unfinished operation, or else its newest."""
    if operation_id := as_id(typed):
        with suppress(NotFound):
            return client.operation(operation_id)
    try:
        database = find_database(client, typed, team)
    except NotFound:
        if operation_id:
            raise NotFound(
                "not_found", f"No operation or database {operation_id} is visible to you."
            ) from None
        raise
    unfinished = unfinished_operations(client, database["id"])
    if len(unfinished) > 1:
        choices = ", ".join(f"{operation['id']} ({operation['title']})" for operation in unfinished)
        cause = f"{database['name']} has several unfinished operations. Give one's id: {choices}."
        raise BadInput("ambiguous_operation", cause)
    if operation := next(iter(unfinished or client.operations(database=database["id"])), None):
        return operation
    raise NotFound("not_found", f"{database['name']} has had no operation.")
