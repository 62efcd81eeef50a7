"""The checks of a version change by copy that the members can answer."""

import pymongo
from pymongo.errors import PyMongoError

from controlplane.text import one_line
from provisioning.domain import checks
from provisioning.domain.checks import Check, Result
from provisioning.domain.grants import is_customers
from provisioning.domain.observation import Observation
from provisioning.domain.text import megabytes, some
from provisioning.drivers.connections import Client, connected, new_client
from provisioning.engine.errors import cause_of
from provisioning.follower import survey
from provisioning.models import Deployment
from provisioning.runtime import members

SECONDS = 30
# As stored. They are read twice and written once while every write waits.
MOST_UNFOLLOWED_BYTES = 2**20
PAUSE = (
    "Reads and writes wait for about 2 s at the switch. Change streams then fail, and cannot be resumed. "
    "Open cursors fail too. So does a multi-document write that begins just then, and it is not applied."
)
RESTART_FIRST = (
    " Before that, the only member that can be primary is restarted once, which pauses writes too."
)


def run(deployment: Deployment, seen: Observation, version: str) -> list[Check]:
    found = [checks.health(seen), checks.compatibility(seen), checks.lag(seen), checks.index_builds(seen)]
    restarts = seen.term == 1 and sum(member.conf.electable for member in seen.members) == 1
    found.append(Check("write_pause", Result.WARNING, PAUSE + RESTART_FIRST if restarts else PAUSE))
    if not seen.primary:
        return found
    try:
        # A shared client may date from before the set was formed, and then believes that it has no sessions.
        with (
            pymongo.timeout(SECONDS),
            new_client(members.endpoint(deployment, seen.primary.address)) as client,
        ):
            source = survey.Source(client, [], deployment.database.namespace, is_own=True)
            # One that is not full yet has dropped nothing, however late it begins.
            oplog = [source.oplog()] if seen.oplog else []
            about = [source.contents(), _left_behind(client), _following(source), *oplog]
            about.append(source.target_version(version))
    except PyMongoError as error:
        about = [
            Check(
                "contents", Result.FAILED, f"The collections could not be read: {cause_of(error)}. Try again."
            )
        ]
    return [*found, *(Check(each.name, each.result, one_line(each.detail)) for each in about)]


def _left_behind(client: Client) -> Check:
    if names := sorted(n for n in client.admin.list_collection_names() if not n.startswith("system.")):
        cause = (
            f"Nothing in MongoDB's own database admin is copied, and it has {some(names, survey.MAX_NAMED)}."
        )
        return Check("left_behind", Result.FAILED, f"{cause} Move those to another database, or drop them.")
    return Check(
        "left_behind",
        Result.PASSED,
        "Only the profiler's data and the history of change streams are left behind.",
    )


def _following(source: survey.Source) -> Check:
    if not (late := source.unfollowed()):
        return Check("following", Result.PASSED, "Changes to every collection are followed.")
    named = f"{some(list(late), survey.MAX_NAMED)} ({megabytes(size := sum(late.values()))})"
    cause = f"Time series have no change stream, so {named} would be copied again during the pause."
    if size <= MOST_UNFOLLOWED_BYTES:
        return Check("following", Result.WARNING, cause)
    advice = "Use a live migration, whose cutover can take longer."
    return Check(
        "following",
        Result.FAILED,
        f"{cause} The limit for that is {megabytes(MOST_UNFOLLOWED_BYTES)}. {advice}",
    )


def data_bytes(deployment: Deployment, seen: Observation) -> int:
    """Returns how much there is to copy, or 0 if the primary does not say."""
    if not seen.primary:
        return 0
    try:
        with connected(members.endpoint(deployment, seen.primary.address), SECONDS) as client:
            names = filter(is_customers, client.list_database_names())
            return int(sum(client[name].command("dbStats")["dataSize"] for name in names))
    except PyMongoError:
        return 0
