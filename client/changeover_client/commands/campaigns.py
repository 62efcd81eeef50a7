"""Operators' commands for campaigns."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from changeover_client.arguments import (
    Commands,
    Parser,
    add_limit,
    add_starting,
    add_waiting,
    command,
    count,
    for_server,
)
from changeover_client.errors import BadInput
from changeover_client.exits import Exit
from changeover_client.output import moment, table
from changeover_client.responses import Campaign, CampaignPreview, Target
from changeover_client.session import Session
from changeover_client.text import bare
from changeover_client.waiting import UNFINISHED, poll

SELECTORS = {
    "from_versions": "releases or series (default: every older version)",
    "plans": "default: all",
    "hosts": "deployments with a member on one of these (default: all)",
}
LIMITS = {
    "canaries": "how many must succeed before the waves begin",
    "canary_seconds": "how long each canary must then run well",
    "max_concurrent": "deployments that change at once",
    "max_per_host": "deployments that change at once on one host",
    "max_failures": "failures that are tolerated; one more halts it",
}


def add_to(commands: Commands) -> None:
    parser = command(commands, "campaigns", list_campaigns)
    parser.add_argument("--state", help="queued, running, paused, succeeded, failed or cancelled")
    add_limit(parser)
    actions = parser.add_subparsers(title="commands", metavar="[COMMAND]")

    parser = command(actions, "start", start)
    parser.add_argument("version", help="a release, or a series such as 8.0")
    for name, text in SELECTORS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", action="append", metavar="A,B", help=text)
    parser.add_argument(
        "--notice-hours", type=for_server, metavar="TIME", help="default: 24h, or 0 in an emergency"
    )
    parser.add_argument("--message", help="included in every notice")
    parser.add_argument(
        "--emergency", action="store_true", help="ignore maintenance windows and failed notices"
    )
    parser.add_argument(
        "--accept-irreversible",
        action="store_true",
        help="allow raising the feature compatibility version (FCV)",
    )
    for name, text in LIMITS.items():
        kind, metavar = (for_server, "TIME") if name == "canary_seconds" else (count, "N")
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=text)
    add_starting(parser, "each deployment's verdict")

    _campaign_command(actions, show)
    add_waiting(_campaign_command(actions, follow), is_optional=False)
    _campaign_command(actions, pause)
    for run in (resume, retry, cancel):
        add_waiting(_campaign_command(actions, run))


def _campaign_command(commands: Commands, run: Callable[[Session], Exit]) -> Parser:
    parser = command(commands, run.__name__, run)
    parser.add_argument("campaign", type=bare, help="its id")
    return parser


def list_campaigns(session: Session) -> Exit:
    """List campaigns; or start, show, follow, pause or cancel one. For operators."""
    found = list(islice(session.client.campaigns(state=session.args.state), session.args.limit))
    rows = [(c["id"], moment(c["created_at"]), c["version"], _state(c), _counts(c)) for c in found]
    session.out.result(found, table("ID CREATED VERSION STATE DEPLOYMENTS", rows))
    return Exit.OK


def start(session: Session) -> Exit:
    """Change the version of many databases."""
    if session.args.team is not None:
        cause = (
            "A campaign covers every team. Leave out --team and CHANGEOVER_TEAM, and choose plans or hosts."
        )
        raise BadInput("usage", cause)
    options = ("version", "notice_hours", "message", "emergency", "accept_irreversible", *SELECTORS, *LIMITS)
    fields = session.fields(*options)
    if session.args.dry_run:
        preview = session.client.preview_campaign(**fields)
        session.out.result(preview, _previewed(preview))
        return Exit.OK
    return _follow(session, session.client.start_campaign(key=session.args.key, **fields))


def _previewed(preview: CampaignPreview) -> Iterator[str]:
    rows = [(t["name"], t["team_name"], t["version"], t["verdict"], t["reason"]) for t in preview["targets"]]
    yield from table("DATABASE TEAM FROM VERDICT REASON", rows)
    yield (
        f"Dry run to {preview['version']}. Deployments: {preview['deployments']}, "
        f"databases: {preview['databases']}, teams: {preview['teams']}."
    )
    yield from (f"Warning: {warning}" for warning in preview["warnings"])


def show(session: Session) -> Exit:
    """Show a campaign and its deployments."""
    campaign = session.client.campaign(session.args.campaign)
    targets = list(session.client.campaign_targets(campaign["id"]))
    session.out.result({**campaign, "targets": targets}, [_summary(campaign), *_targets(targets)])
    return Exit.OK


def follow(session: Session) -> Exit:
    """Wait for a campaign."""
    return _follow(session, session.client.campaign(session.args.campaign))


def pause(session: Session) -> Exit:
    """Start no more changes. Those that have begun continue."""
    campaign = session.client.pause_campaign(session.args.campaign)
    session.out.result(campaign, [_summary(campaign)])
    return Exit.OK


def resume(session: Session) -> Exit:
    """Continue after a pause or a halt."""
    return _follow(session, session.client.resume_campaign(session.args.campaign))


def retry(session: Session) -> Exit:
    """Retry the failed and blocked deployments."""
    return _follow(session, session.client.retry_campaign(session.args.campaign))


def cancel(session: Session) -> Exit:
    """Cancel the changes that have not begun. Nothing is rolled back."""
    return _follow(session, session.client.cancel_campaign(session.args.campaign), wanted="cancelled")


def _follow(session: Session, campaign: Campaign, wanted: str = "succeeded") -> Exit:
    args, out, client, name = session.args, session.out, session.client, campaign["id"]
    goes_on = f"It goes on. To follow it: changeoverctl campaigns follow {name}"

    def is_done(latest: Campaign) -> bool:
        if latest["state"] not in UNFINISHED or (latest["state"] == "paused" and not args.keep_waiting):
            return True
        out.status(f"{_counts(latest) or latest['state']}. {latest['reason']}".rstrip())
        return False

    if args.wait:
        out.progress(f"Campaign to {campaign['version']} ({name})")
        session.parting_advice = goes_on
        with client.transport.within(args.timeout):
            campaign = poll(campaign, lambda: client.campaign(name), is_done, args.timeout)
    troubled = [state for state in ("failed", "blocked") if campaign["counts"].get(state)]
    targets = [target for state in troubled for target in client.campaign_targets(name, state=state)]
    out.result(campaign, [_summary(campaign), *(_targets(targets) if targets else ())])
    if campaign["state"] not in UNFINISHED:
        return Exit.OK if campaign["state"] == wanted else Exit.FAILED
    is_paused = campaign["state"] == "paused"
    out.tell(f"To go on: changeoverctl campaigns resume {name}" if is_paused else goes_on)
    return Exit.OK if not args.wait else Exit.NEEDS_PERSON if is_paused else Exit.TIMED_OUT


def _state(campaign: Campaign) -> str:
    return "halted" if campaign["halted"] else campaign["state"]


def _counts(campaign: Campaign) -> str:
    return ", ".join(f"{number} {state}" for state, number in campaign["counts"].items() if number)


def _summary(campaign: Campaign) -> str:
    counts = f" ({_counts(campaign)})" if _counts(campaign) else ""
    return f"Campaign to {campaign['version']}: {_state(campaign)}{counts}. {campaign['reason']}".rstrip()


def _targets(targets: Iterable[Target]) -> list[str]:
    rows = [(t["name"], t["team_name"], t["from_version"], t["state"], t["reason"]) for t in targets]
    return table("DATABASE TEAM FROM STATE REASON", rows)
