"""Copies a backup into a running deployment of another version."""

from typing import Any

from provisioning.drivers import copying, dumps
from provisioning.jobs import harness
from provisioning.jobs.harness import Shift
from provisioning.jobs.recovery import Recovery


def clone(shift: Shift) -> dict[str, Any]:
    dumps.install(shift.home, shift.say)
    recovery, target = Recovery(shift), dumps.Place.of_deployment(shift.orders["target"])
    with recovery.running(copies=1 + len(target.hosts)) as endpoint:
        shift.begin("copy", "Copy the data into the new version, and compare the two")
        source = dumps.Place((endpoint.address,), recovery.namespace, endpoint.login)
        checked = copying.copy(shift.home, source, target, shift.say, is_frozen=True)
    return {"checked": " ".join([checked, *recovery.notes])}


if __name__ == "__main__":
    harness.main(clone)
