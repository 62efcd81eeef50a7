"""Commands for a database's life."""

from argparse import BooleanOptionalAction
from collections.abc import Iterator

from changeover_client.arguments import (
    Commands,
    add_confirmation,
    add_starting,
    command,
    database_command,
    for_server,
)
from changeover_client.errors import Refused
from changeover_client.exits import Exit
from changeover_client.following import follow, show_quote
from changeover_client.names import unfinished_operations
from changeover_client.output import moment, size, table
from changeover_client.responses import Database, Deployment, Operation
from changeover_client.session import Session
from changeover_client.text import bare


def add_to(commands: Commands) -> None:
    command(commands, "list", list_databases)
    database_command(commands, "show", show)

    parser = command(commands, "create", create)
    parser.add_argument("name")
    parser.add_argument("--plan", required=True, help="see `changeoverctl plans`")
    parser.add_argument("--version", help="a release, or a series such as 8.0 (default: the server's)")
    parser.add_argument("--tls", help="off, optional or required")
    parser.add_argument(
        "--expires-in",
        dest="expires_in_minutes",
        type=for_server,
        metavar="TIME",
        help="delete it after, say, 2h; a bare number is minutes",
    )
    add_starting(parser, "the price")

    parser = database_command(commands, "connection", connection)
    parser.add_argument("--user", help="default: the oldest user that can write")
    parser.add_argument("--srv", action="store_true", help="print the mongodb+srv:// string")

    parser = database_command(commands, "pause", pause)
    parser.add_argument(
        "--backup", action=BooleanOptionalAction, help="back up first (default: if backups are scheduled)"
    )
    add_starting(parser, "the price while it is paused")
    add_starting(database_command(commands, "resume", resume), "the price")

    parser = database_command(commands, "expire", expire)
    parser.add_argument("time", type=_lifetime, help="from now, such as 2h or 7d; or `never`")
    add_confirmation(parser)

    parser = database_command(commands, "delete", delete)
    parser.add_argument("--no-backup", dest="backup", action="store_false", help="keep no final backup")
    add_confirmation(parser)
    add_starting(parser)


def list_databases(session: Session) -> Exit:
    """List databases."""
    found = [each for each in session.client.databases() if session.team_id in (None, each["team"])]
    found.sort(key=lambda database: database["name"].casefold())
    header = "NAME STATE PLAN VERSION SIZE ID"
    rows = [[d["name"], d["state"], d["plan"], d["version"], size(d["stored_bytes"]), d["id"]] for d in found]
    if len({database["team"] for database in found}) > 1 and not session.out.is_json:
        teams = {team["id"]: team["name"] for team in session.client.teams()}
        header += " TEAM"
        rows = [[*row, teams.get(database["team"])] for row, database in zip(rows, found, strict=True)]
    session.out.result(found, table(header, rows))
    return Exit.OK


def show(session: Session) -> Exit:
    """Show a database, its members and its unfinished operations."""
    database = session.database
    deployment = session.client.deployment(database["deployment"])
    operations = unfinished_operations(session.client, database["id"])
    whole = {**database, "members": deployment["members"], "fcv": deployment["fcv"], "operations": operations}
    session.out.result(whole, _described(database, deployment, operations))
    return Exit.OK


def _described(database: Database, deployment: Deployment, operations: list[Operation]) -> Iterator[str]:
    facts = [
        ("Name", database["name"]),
        ("Id", database["id"]),
        ("State", database["state"]),
        ("Plan", database["plan"]),
        ("Version", database["version"]),
        ("FCV", deployment["fcv"]),
        ("Update", database["update_available"]),
        ("TLS", deployment["tls"]),
        ("Size", size(database["stored_bytes"])),
        ("Expires", moment(database["expires_at"])),
        ("Restricted", database["why_restricted"]),
        *(("Operation", f"{each['title']}: {each['state']} ({each['id']})") for each in operations),
    ]
    yield from table("", [fact for fact in facts if fact[1]])
    yield ""
    yield from table(
        "MEMBER ROLE VERSION", [(m["address"], m["role"], m["version"]) for m in deployment["members"]]
    )


def create(session: Session) -> Exit:
    """Create a database."""
    fields = session.fields("name", "plan", "version", "tls", "expires_in_minutes", team=session.team_id)
    if session.args.dry_run:
        return show_quote(session, session.client.preview_create(**fields))
    return follow(session, session.client.create(key=session.args.key, **fields))


def connection(session: Session) -> Exit:
    """Print a connection string, with its password."""
    args, client, database = session.args, session.client, session.database["id"]
    found = client.connection(database) if args.user is None else client.user_connection(database, args.user)
    if not (uri := found["srv_uri"] if args.srv else found["uri"]):
        raise Refused("no_srv_uri", "This database has no mongodb+srv:// string. Leave out --srv.")
    session.out.result(found, [uri])
    return Exit.OK


def pause(session: Session) -> Exit:
    """Stop a dedicated database. It keeps its data and connection string, and is charged only for storage."""
    database, fields = session.database["id"], session.fields("backup")
    if session.args.dry_run:
        return show_quote(session, session.client.preview_pause(database, **fields))
    return follow(session, session.client.pause(database, key=session.args.key, **fields))


def resume(session: Session) -> Exit:
    """Start a paused database again."""
    if session.args.dry_run:
        return show_quote(session, session.client.preview_resume(session.database["id"]))
    return follow(session, session.client.resume(session.database["id"], key=session.args.key))


def _lifetime(typed: str) -> int | str | None:
    return None if bare(typed).lower() == "never" else for_server(typed)


def expire(session: Session) -> Exit:
    """Set, extend or remove a database's automatic deletion."""
    time, database = session.args.time, session.database
    if time is not None and not database["expires_at"]:
        unit = " minutes" if str(time).replace(".", "").isdigit() else ""
        session.confirm(f"This deletes {database['name']} in {time}{unit}.")
    database = session.client.expire(database["id"], minutes=time)
    when = moment(database["expires_at"])
    session.out.result(database, [f"{database['name']} {f'expires at {when}' if when else 'never expires'}."])
    return Exit.OK


def delete(session: Session) -> Exit:
    """Delete a database, after a final backup."""
    args, database = session.args, session.database
    session.confirm(f"This deletes {database['name']}{'' if args.backup else ', with no final backup'}.")
    return follow(session, session.client.delete(database["id"], backup=args.backup, key=args.key))
