"""Commands that show what a token can choose from."""

from changeover_client.arguments import Commands, command
from changeover_client.exits import Exit
from changeover_client.output import table
from changeover_client.session import Session


def add_to(commands: Commands) -> None:
    for run in (plans, versions, whoami):
        command(commands, run.__name__, run)


def plans(session: Session) -> Exit:
    """List plans and their monthly prices."""
    found = list(session.client.plans())
    rows = [
        (p["slug"], p["topology"], f"{p['memory_mb']} MB", f"{p['storage_gb']:g} GB", f"${p['price']}")
        for p in found
    ]
    session.out.result(found, table("PLAN TOPOLOGY MEMORY STORAGE PRICE", rows))
    return Exit.OK


def versions(session: Session) -> Exit:
    """List MongoDB versions."""
    found = list(session.client.versions())
    rows = [
        (v["version"], v["channel"], "yes" * v["is_default"], v["end_of_life"], v["warning"]) for v in found
    ]
    session.out.result(found, table("VERSION CHANNEL DEFAULT END-OF-LIFE WARNING", rows))
    return Exit.OK


def whoami(session: Session) -> Exit:
    """Show whose token this is, and its teams."""
    me = session.client.me()
    teams = table("TEAM ROLE ID", [(team["name"], team["role"], team["id"]) for team in me["teams"]])
    session.out.result(me, [f"{me['email']}{', an operator' if me['is_operator'] else ''}", *teams])
    return Exit.OK
