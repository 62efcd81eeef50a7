"""Commands for notification channels."""

from collections.abc import Iterator

from changeover_client.arguments import Commands, command
from changeover_client.errors import BadInput
from changeover_client.exits import Exit
from changeover_client.output import table
from changeover_client.responses import Channel, Delivery
from changeover_client.session import Session, secret
from changeover_client.text import bare
from changeover_client.waiting import poll

VARIABLE = "CHANGEOVER_DESTINATION"
# For each kind whose destination is a secret: the API's field, and what people call it.
SECRETS = {"pagerduty": ("routing_key", "routing key"), "slack": ("url", "URL"), "webhook": ("url", "URL")}
TEST_SECONDS = 120


def add_to(commands: Commands) -> None:
    actions = command(commands, "channels", list_channels).add_subparsers(
        title="commands", metavar="[COMMAND]"
    )
    parser = command(actions, "add", add)
    parser.add_argument("kind", type=str.lower, choices=["email", *SECRETS])
    parser.add_argument("address", nargs="?", help="for email")
    parser.add_argument(
        "--destination-file", metavar="FILE", help="holds the routing key or URL; - is standard input"
    )
    parser.add_argument("--fleet", action="store_true", help="for operators: receive every team's alerts")
    parser.add_argument("--min-severity", choices=["warning", "critical"], help="default: warning")
    parser.add_argument("--region", choices=["us", "eu"], help="PagerDuty's service region")
    parser.add_argument(
        "--page-on-return", action="store_true", help="send a critical alert that returns within 12 hours"
    )
    parser.add_argument("--test", action="store_true", help="also send a test message, and wait for it")
    command(actions, "test", send_test).add_argument("channel", type=bare, help="its id")
    command(actions, "delete", delete).add_argument("channel", type=bare, help="its id")


def list_channels(session: Session) -> Exit:
    """List notification channels; or add, test or delete one."""
    found = [each for each in session.client.channels() if session.team_id in (None, each["team"])]
    owners: dict[str | None, str] = {team["id"]: team["name"] for team in session.client.me()["teams"]}
    owners[None] = "the fleet"
    rows = [
        (
            c["id"],
            c["kind"],
            _destination(c),
            owners.get(c["team"], c["team"]),
            c["min_severity"],
            c["last_error"],
        )
        for c in found
    ]
    session.out.result(found, table("ID KIND DESTINATION FOR SEVERITY ERROR", rows))
    return Exit.OK


def add(session: Session) -> Exit:
    """Add a notification channel, for your team or for the fleet.

    A routing key or a URL comes from $CHANGEOVER_DESTINATION, --destination-file or a prompt.
    """
    options = ("kind", "fleet", "min_severity", "region", "page_on_return")
    channel = session.client.add_channel(**session.fields(*options, team=session.team_id, **_given(session)))
    lines = [f"{_name(channel)} has the id {channel['id']}, and gets {_alerts_of(channel)}."]
    if channel["signing_secret"]:
        lines.append(f"Signing secret: {channel['signing_secret']}")
    if not session.args.test:
        session.out.result(channel, lines)
        return Exit.OK
    # The channel stays even if its test is refused or interrupted.
    session.parting_advice = f"The channel was added. To test it: changeoverctl channels test {channel['id']}"
    delivery = _tested(session, channel["id"])
    session.parting_advice = ""
    session.out.result({**channel, "test": delivery}, [*lines, *_outcome(delivery)])
    return _exit_for(delivery)


def send_test(session: Session) -> Exit:
    """Send a test message, and wait until it is accepted or refused."""
    delivery = _tested(session, session.args.channel)
    session.out.result(delivery, _outcome(delivery))
    return _exit_for(delivery)


def delete(session: Session) -> Exit:
    """Delete a notification channel."""
    channel = session.client.channel(session.args.channel)
    session.client.delete_channel(channel["id"])
    session.out.result(channel, [f"{_name(channel)} is deleted."])
    return Exit.OK


def _given(session: Session) -> dict[str, str]:
    """Returns the destination, as the request's field."""
    args = session.args
    if args.kind == "email":
        if args.address is None or args.destination_file is not None:
            raise BadInput("usage", "Give the address as an argument: channels add email oncall@example.com")
        return {"address": args.address}
    field, name = SECRETS[args.kind]
    how = f"Give the {name} in {VARIABLE}, with --destination-file, or at the prompt."
    if args.address is not None:
        raise BadInput("usage", f"Other users can see a command's arguments. {how}")
    if value := secret(args.destination_file, VARIABLE, "--destination-file", f"The {name} (hidden): "):
        return {field: value}
    raise BadInput("no_destination", how)


def _tested(session: Session, channel: str) -> Delivery:
    client = session.client
    first = client.test_channel(channel)
    session.out.status("Sending a test message")
    return poll(first, lambda: client.delivery(first["id"]), lambda d: d["state"] != "pending", TEST_SECONDS)


def _outcome(delivery: Delivery) -> Iterator[str]:
    if delivery["state"] == "sent":
        yield f"The test message was sent to {delivery['destination']}."
    elif delivery["state"] == "pending":
        yield f"The test message is still unsent after {TEST_SECONDS} s. Check the server's /healthz."
    else:
        yield f"The test message to {delivery['destination']} failed. {delivery['last_error']}"


def _exit_for(delivery: Delivery) -> Exit:
    return {"sent": Exit.OK, "pending": Exit.TIMED_OUT}.get(delivery["state"], Exit.FAILED)


def _destination(channel: Channel) -> str | None:
    return channel["address"] or channel["routing_key"] or channel["url"]


def _name(channel: Channel) -> str:
    return f"The {channel['kind']} channel {_destination(channel)}"


def _alerts_of(channel: Channel) -> str:
    which = "critical alerts" if channel["min_severity"] == "critical" else "warnings and critical alerts"
    return f"the {'team' if channel['team'] else 'fleet'}'s {which}"
