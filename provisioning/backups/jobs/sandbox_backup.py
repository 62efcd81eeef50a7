"""Dumps a sandbox into a scratch server, and stores that server's files.

So it is checked as it is taken, and is restored, proven and downloaded like any other backup.
"""

from datetime import UTC, datetime
from secrets import token_hex
from typing import Any

from provisioning.backups.jobs.backup import keep
from provisioning.domain.spec import Spec
from provisioning.drivers import contents, copy_namespace, data_files, dumps, job_context, sandboxes, scratch
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.job_context import Shift
from provisioning.drivers.mongod import Launch


def back_up(shift: Shift, at_one_moment: bool = False) -> dict[str, Any]:
    orders, source = shift.orders, dumps.Place.of_deployment(shift.orders["source"])
    dumps.install(shift.home, shift.say)
    shift.begin("dump", "Dump it into a scratch server, and compare the two")
    with source.client() as client:
        client.admin.command("ping")  # It waits for a shared server that is restarting.
    size = sandboxes.stored_bytes(Endpoint(source.hosts[0], source.login), source.namespace)
    data_files.require_room(shift.home.members, size, orders["spare_mb"])
    data_files.make_empty(shift.scratch)
    launch = Launch(Spec(orders["about"]["version"]), "", "", 0, token_hex(48))
    with scratch.running(shift.scratch, launch) as endpoint:
        facts = {"consistent_at": datetime.now(UTC).isoformat()}
        target = dumps.Place((endpoint.address,), source.namespace, endpoint.login)
        checked = copy_namespace.copy(
            shift.home,
            source,
            target,
            shift.say,
            is_frozen=False,
            at_one_moment=at_one_moment,
            resume_expiry=False,
        )
        listing = contents.listing(endpoint, source.namespace)
    return keep(shift, shift.scratch, facts | {"collections": listing}) | {"checked": checked}


if __name__ == "__main__":
    job_context.main(back_up)
