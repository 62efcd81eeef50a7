"""Commands for a live migration."""

from collections.abc import Iterator

from changeover_client.arguments import Commands, add_confirmation, add_starting, add_waiting, command
from changeover_client.commands.operations import operation_command
from changeover_client.errors import BadInput, Refused
from changeover_client.exits import Exit
from changeover_client.following import check_lines, follow
from changeover_client.names import find_database
from changeover_client.responses import MigrationCheck
from changeover_client.session import Session, secret

VARIABLE = "CHANGEOVER_SOURCE_URI"
HOW_TO_GIVE = f"Give the source's connection string in {VARIABLE}, with --source-file, or at the prompt."


def add_to(commands: Commands) -> None:
    parser = command(commands, "migrate", migrate)
    parser.add_argument("name", help="of the new database")
    parser.add_argument("--plan", required=True, help="a dedicated one; see `changeoverctl plans`")
    parser.add_argument("--version", help="a release, or a series such as 8.0")
    parser.add_argument("--tls", help="off, optional or required")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--source-file", metavar="FILE", help="holds the source's connection string; - is standard input"
    )
    source.add_argument("--source", metavar="DB", help="or migrate one of your databases here, by name or id")
    parser.add_argument(
        "--databases", action="append", metavar="A,B", help="default: all that the source's login can read"
    )
    parser.add_argument("--no-users", dest="users", action="store_false", help="do not copy the users")
    add_starting(parser, "what would be copied, what would not, and the price")

    parser = operation_command(commands, "cut-over", cut_over)
    add_confirmation(parser)
    add_waiting(parser)


def migrate(session: Session) -> Exit:
    """Copy a running MongoDB to a new database, and follow its changes until `cut-over`.

    The source's connection string comes from $CHANGEOVER_SOURCE_URI, --source-file or a prompt.
    """
    args, out = session.args, session.out
    if "://" in args.name + (args.source or ""):
        raise BadInput("usage", f"Other users can see a command's arguments. {HOW_TO_GIVE}")
    chosen = args.databases and [name for typed in args.databases for name in typed.replace(",", " ").split()]
    options = ("name", "plan", "version", "tls", "users")
    fields = session.fields(*options, team=session.team_id, databases=chosen, **_source(session))
    # A repeat with its key would be refused here, as the name is taken. The request runs the checks too.
    if args.dry_run or not args.key:
        out.status("Checking the source")
        check = session.client.preview_migrate(**fields)
        if args.dry_run or not check["ok"]:
            out.result(check, _checked(check))
            if check["ok"]:
                return Exit.OK
            out.tell("A check failed, so nothing was changed.")
            return Exit.REFUSED
        for line in _checked(check):
            out.progress(line)
    return follow(session, session.client.migrate(key=args.key, **fields))


def _source(session: Session) -> dict[str, str]:
    args = session.args
    if args.source is not None:
        return {"source": find_database(session.client, args.source, args.team)["id"]}
    if uri := secret(
        args.source_file, VARIABLE, "--source-file", "The source's connection string (hidden): "
    ):
        return {"uri": uri}
    raise BadInput("no_source", HOW_TO_GIVE)


def _checked(check: MigrationCheck) -> Iterator[str]:
    yield f"Checks for {', '.join(check['databases']) or 'the source'}:"
    yield from check_lines(check["checks"])
    if check["cost"]:
        yield check["cost"]["detail"]


def cut_over(session: Session) -> Exit:
    """Apply the last changes, verify the copy, and open it for writes."""
    operation = session.operation
    if operation["awaiting"] != "cut_over":
        # Before anyone is asked to stop their application.
        cause = f"{operation['title']} is {operation['state']}, and not waiting for a cutover."
        raise Refused("cannot_approve", f"{cause} {operation['reason']}".rstrip())
    if operation["kind"] == "migrate":
        name = session.client.database(operation["database"])["name"]
        session.confirm(f"Stop the writes to the source first. Later ones do not arrive in {name}.", name)
    return follow(session, session.client.cut_over(operation["id"]))
