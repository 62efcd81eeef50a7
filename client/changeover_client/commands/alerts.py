"""Commands for alerts."""

from itertools import islice

from changeover_client.arguments import Commands, add_limit, command, for_server
from changeover_client.exits import Exit
from changeover_client.output import moment, table
from changeover_client.session import Session
from changeover_client.text import bare

OPEN = ("firing", "acknowledged")


def add_to(commands: Commands) -> None:
    parser = command(commands, "alerts", list_alerts)
    parser.add_argument("--database", help="its name or id")
    parser.add_argument("--state", choices=[*OPEN, "resolved", "all"], help="default: the unresolved")
    parser.add_argument("--severity", choices=["warning", "critical"], help="default: both")
    add_limit(parser)
    actions = parser.add_subparsers(title="commands", metavar="[COMMAND]")
    command(actions, "acknowledge", acknowledge).add_argument("alert", type=bare, help="its id")
    parser = command(actions, "snooze", snooze)
    parser.add_argument("alert", type=bare, help="its id")
    parser.add_argument("time", type=for_server, help="such as 30m or 2h; 0 ends a snooze")


def list_alerts(session: Session) -> Exit:
    """List alerts; or acknowledge or snooze one."""
    args = session.args
    states = OPEN if args.state is None else [None if args.state == "all" else args.state]
    filters = session.fields("severity", database=session.database_filter, team=session.team_id)
    every = (alert for state in states for alert in session.client.alerts(state=state, **filters))
    found = list(islice(every, args.limit))
    rows = [
        (a["id"], moment(a["since"]), a["severity"], a["state"], f"{a['title']}. {a['summary']}")
        for a in found
    ]
    session.out.result(found, table("ID SINCE SEVERITY STATE ALERT", rows))
    return Exit.OK


def acknowledge(session: Session) -> Exit:
    """Acknowledge an alert, which stops its reminders."""
    alert = session.client.acknowledge_alert(session.args.alert)
    session.out.result(alert, [f"{alert['title']}: {alert['state']}."])
    return Exit.OK


def snooze(session: Session) -> Exit:
    """Stop sending an alert to your notification channels for a while."""
    alert = session.client.snooze_alert(session.args.alert, minutes=session.args.time)
    until = moment(alert["snoozed_until"]) if session.args.time else None
    session.out.result(alert, [f"{alert['title']}: {f'snoozed until {until}' if until else 'not snoozed'}."])
    return Exit.OK
