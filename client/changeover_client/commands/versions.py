"""Commands that change a database's version."""

from collections.abc import Iterator

from changeover_client.arguments import Commands, add_confirmation, add_starting, database_command
from changeover_client.exits import Exit
from changeover_client.following import check_lines, follow
from changeover_client.output import duration
from changeover_client.responses import Preview
from changeover_client.session import Session
from changeover_client.waiting import checked_change

# The checks whose failure an option overrides.
OVERRIDES = {
    "path": "--accept-irreversible",
    "drivers": "--accept-incompatible",
    "features": "--accept-incompatible",
}
NO_BACKUP = "take no backup before a step that cannot be undone"


def add_to(commands: Commands) -> None:
    parser = database_command(commands, "change-version", change_version)
    parser.add_argument("version", help="a release, or a series such as 8.0")
    parser.add_argument(
        "--accept-irreversible",
        action="store_true",
        help="allow raising the feature compatibility version (FCV)",
    )
    parser.add_argument(
        "--accept-incompatible", action="store_true", help="go ahead despite old drivers or removed features"
    )
    parser.add_argument("--no-backup", dest="backup", action="store_false", help=NO_BACKUP)
    parser.add_argument("--method", choices=["rolling", "copy"], help="default: rolling")
    parser.add_argument(
        "--await-cut-over",
        action="store_true",
        default=None,
        help="with a copy: switch over only when you run `cut-over`",
    )
    add_starting(parser, "the checks and the steps")

    parser = database_command(commands, "finalize-version", finalize_version)
    parser.add_argument("--no-backup", dest="backup", action="store_false", help=NO_BACKUP)
    add_confirmation(parser)
    add_starting(parser)


def change_version(session: Session) -> Exit:
    """Check a version change, and make it if the checks pass."""
    args, out, deployment = session.args, session.out, session.database["deployment"]
    fields = session.fields(
        "version", "backup", "accept_irreversible", "accept_incompatible", "method", "await_cut_over"
    )
    # A repeat with its key would be refused here, as a second change. The operation runs the checks too.
    if args.dry_run or not args.key:
        preview = checked_change(
            session.client, deployment, timeout=args.timeout, on_pending=out.status, **fields
        )
        if args.dry_run or not preview["ok"]:
            out.result(preview, [*_checks(preview), *(_steps(preview) if args.dry_run else ())])
            return _verdict(session, preview)
        for line in _checks(preview):
            out.progress(line)
        # The release that was checked, even if its series has got a newer one meanwhile.
        fields["version"] = preview["version"]
    return follow(session, session.client.change_version(deployment, key=args.key, **fields))


def _checks(preview: Preview) -> Iterator[str]:
    yield f"Checks for {preview['from_version']} to {preview['version']}:"
    yield from check_lines(preview["checks"])
    for finding in preview["findings"]:
        more = [f"and {finding['more_places']} more"] if finding["more_places"] else []
        yield f"  {finding['message']} {', '.join([*finding['places'], *more])}"
    if preview["undo"]:
        yield preview["undo"]


def _steps(preview: Preview) -> Iterator[str]:
    if preview["steps"]:
        yield f"Steps, about {duration(preview['expected_seconds'])}:"
    for step in preview["steps"]:
        yield f"  {step['title']}{'' if step['undoable'] else ' (cannot be undone)'}"


def _verdict(session: Session, preview: Preview) -> Exit:
    if preview["ok"]:
        return Exit.OK
    if preview["is_pending"]:
        session.out.tell("Some checks have not run yet, so nothing was changed. Try again later.")
        return Exit.TIMED_OUT
    session.out.tell("A check failed, so nothing was changed.")
    failed = {check["name"] for check in preview["checks"] if check["result"] == "failed"}
    if preview["steps"] and failed <= OVERRIDES.keys():
        session.out.tell(f"To go ahead anyway, add {' '.join(sorted({OVERRIDES[name] for name in failed}))}.")
    return Exit.REFUSED


def finalize_version(session: Session) -> Exit:
    """Raise the feature compatibility version (FCV) to the running series. This cannot be undone."""
    args, database = session.args, session.database
    series = ".".join(database["version"].split(".")[:2])
    session.confirm(f"Afterwards {database['name']} cannot be rolled back to a series before {series}.")
    return follow(
        session,
        session.client.finalize_version(
            database["deployment"], series=series, backup=args.backup, key=args.key
        ),
    )
