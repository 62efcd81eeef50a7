"""Commands that follow and steer operations."""

from collections.abc import Callable
from itertools import islice

from changeover_client import following
from changeover_client.arguments import Commands, Parser, add_limit, add_waiting, command
from changeover_client.exits import Exit
from changeover_client.output import moment, table
from changeover_client.session import Session


def add_to(commands: Commands) -> None:
    parser = command(commands, "operations", list_operations)
    parser.add_argument("--database", help="its name or id")
    parser.add_argument(
        "--state", help="queued, running, paused, succeeded, failed, rolled_back or cancelled"
    )
    add_limit(parser)
    actions = parser.add_subparsers(title="commands", metavar="[COMMAND]")
    operation_command(actions, "show", show)
    add_waiting(operation_command(actions, "follow", follow), is_optional=False)
    for run in (cancel, pause, resume):
        add_waiting(operation_command(actions, run.__name__, run))
    parser = operation_command(actions, "approve", approve)
    parser.add_argument("action", help="what it is `awaiting`, so that no later question is approved")
    add_waiting(parser)


def operation_command(commands: Commands, name: str, run: Callable[[Session], Exit]) -> Parser:
    parser = command(commands, name, run)
    parser.add_argument("operation", help="its id, or a database for its unfinished or newest operation")
    return parser


def list_operations(session: Session) -> Exit:
    """List operations, newest first; or show, follow, cancel, pause, resume or approve one."""
    args = session.args
    found = list(
        islice(session.client.operations(database=session.database_filter, state=args.state), args.limit)
    )
    rows = [(o["id"], moment(o["created_at"]), o["state"], o["awaiting"], o["title"]) for o in found]
    session.out.result(found, table("ID CREATED STATE AWAITING TITLE", rows))
    return Exit.OK


def show(session: Session) -> Exit:
    """Show an operation and its steps."""
    operation = session.operation
    steps = map(following.step_line, operation["steps"])
    session.out.result(operation, [*following.summary(operation), *steps, *following.next_steps(operation)])
    return Exit.OK


def follow(session: Session) -> Exit:
    """Wait for an operation, and exit as the command that started it would."""
    return following.follow(session, session.operation)


def cancel(session: Session) -> Exit:
    """Cancel an operation, and wait until it is rolled back."""
    cancelled = session.client.cancel_operation(session.operation["id"])
    return following.follow(session, cancelled, wanted=("cancelled", "rolled_back"))


def pause(session: Session) -> Exit:
    """Pause a rolling upgrade or restart, once the member that is restarting is back."""
    pausing = session.client.pause_operation(session.operation["id"])
    return following.follow(session, pausing, wanted=("paused",))


def resume(session: Session) -> Exit:
    """Resume a paused operation."""
    return following.follow(session, session.client.resume_operation(session.operation["id"]))


def approve(session: Session) -> Exit:
    """Approve an operation that is waiting for approval."""
    approved = session.client.approve_operation(session.operation["id"], action=session.args.action)
    return following.follow(session, approved)
