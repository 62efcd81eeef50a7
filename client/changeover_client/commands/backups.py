"""Commands for backups and restores."""

from argparse import ArgumentTypeError
from itertools import islice

from changeover_client.arguments import (
    Commands,
    add_confirmation,
    add_limit,
    add_starting,
    command,
    database_command,
)
from changeover_client.errors import BadInput, NotFound
from changeover_client.exits import Exit
from changeover_client.following import follow, show_quote
from changeover_client.names import as_id
from changeover_client.output import moment, size, table
from changeover_client.session import Session
from changeover_client.text import bare

# The options that only one kind of restore takes.
NEEDS = {"plan": "name", "keep_users": "name", "dry_run": "name", "suffix": "collections"}


def add_to(commands: Commands) -> None:
    add_starting(database_command(commands, "backup", back_up))

    parser = command(commands, "backups", list_backups)
    parser.add_argument("database", nargs="?", help="its name or id (default: all, deleted ones too)")
    add_limit(parser)

    parser = database_command(commands, "restore", restore)
    point = parser.add_mutually_exclusive_group(required=True)
    point.add_argument("--backup", type=_point, help="a backup's id, or `latest`")
    point.add_argument(
        "--at", type=_point, metavar="TIME", help="such as 2027-01-02T14:05:09Z or 15m; UTC unless it says"
    )
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--name", help="restore to a new database of this name")
    target.add_argument(
        "--in-place", action="store_true", help="replace the data; later writes are discarded"
    )
    target.add_argument(
        "--collections", nargs="+", action="extend", metavar="NAME", help="add these to the live database"
    )
    parser.add_argument("--time-zone", help="of --at, such as Europe/Berlin")
    parser.add_argument("--plan", help="with --name (default: the source's)")
    parser.add_argument("--keep-users", action="store_true", help="with --name: keep users and passwords")
    parser.add_argument("--suffix", help="with --collections: add it to each name")
    add_confirmation(parser)
    add_starting(parser, "the price of a new database")


def _point(typed: str) -> str:
    if not (point := bare(typed)):
        raise ArgumentTypeError("it is empty")
    return point


def back_up(session: Session) -> Exit:
    """Back up a database now."""
    return follow(session, session.client.back_up(session.database["id"], key=session.args.key))


def list_backups(session: Session) -> Exit:
    """List backups, newest first."""
    database = None if session.args.database is None else _source(session)
    found = list(islice(session.client.backups(database=database), session.args.limit))
    rows = [
        (
            *(backup["id"], moment(backup["consistent_at"]), backup["occasion"], backup["version"]),
            *(size(backup["stored_bytes"]), moment(backup["proven_at"]), backup["database"]),
        )
        for backup in found
    ]
    session.out.result(found, table("ID TIME OCCASION VERSION ADDED TESTED DATABASE", rows))
    return Exit.OK


def restore(session: Session) -> Exit:
    """Restore a backup or a point in time.

    A deleted database is named by its id, which `changeoverctl backups` shows.
    """
    args, client = session.args, session.client
    for option, kind in NEEDS.items():
        if getattr(args, option) and getattr(args, kind) is None:
            raise BadInput("usage", f"--{option.replace('_', '-')} works only with --{kind}.")
    source = _source(session)
    point = session.fields("at", "time_zone", backup=_backup(session, source))
    if args.in_place:
        when = args.at or moment(client.backup(point["backup"])["consistent_at"]) or "that backup"
        if args.at and not args.yes:
            # What is confirmed is restored, although "15 minutes ago" moves on while the question waits.
            preview = client.preview_restore_in_place(source, **point)
            when, point = preview["at_in_words"], {"at": preview["at"]}
        session.confirm(f"This discards what was written to {session.database['name']} since {when}.")
        return follow(session, client.restore_in_place(source, key=args.key, **point))
    if args.collections:
        fields = session.fields("collections", "suffix", **point)
        return follow(session, client.restore_collections(source, key=args.key, **fields))
    fields = session.fields("name", "plan", "keep_users", **point)
    if args.dry_run:
        return show_quote(session, client.preview_restore(source, **fields))
    return follow(session, client.restore(source, key=args.key, **fields))


def _source(session: Session) -> str:
    """Returns the database's id. A deleted one is known only by its backups."""
    try:
        return session.database["id"]
    except NotFound:
        if (deleted := as_id(session.args.database)) and next(session.client.backups(database=deleted), None):
            return deleted
        raise


def _backup(session: Session, source: str) -> str | None:
    if (session.args.backup or "").lower() != "latest":
        return session.args.backup
    if newest := next(session.client.backups(database=source), None):
        return newest["id"]
    raise NotFound("no_backup", f"{session.args.database} has no backup yet.")
