"""What a host does with its members' logs every minute: look for churn, then rotate."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.conf import settings

from insights.churn.reader import LogReader
from insights.churn.recorder import record
from insights.churn.tally import Finding
from insights.logs.rotation import keep_bounded
from provisioning.models import DeploymentState, Member
from provisioning.runtime import members

logger = logging.getLogger(__name__)


class LogMaintenance:
    def __init__(self) -> None:
        self._followers: dict[UUID, LogReader] = {}
        # The worker before this one may have left some.
        self._has_rows = True

    def run(self) -> None:
        """Look for churn in each local member's log, and rotate it.

        One query, unless there is or was churn.
        """
        ready = Member.objects.filter(host=settings.HOST_ID, deployment__state=DeploymentState.READY)
        here = list(ready.select_related("deployment"))
        earlier, self._followers = self._followers, {}
        found: dict[Member, list[Finding]] = {}
        for member in here:
            with _logging_errors(member, "read"):
                follower = earlier.get(member.pk) or LogReader(members.mongod_of(member).log)
                self._followers[member.pk] = follower
                if findings := follower.findings(time.time()):
                    found[member] = findings
            with _logging_errors(member, "rotate"):
                endpoint = members.endpoint(member.deployment, member.address)
                only_reopens = member.wanted_options.get("systemLog.logRotate") == "reopen"
                keep_bounded(members.mongod_of(member), endpoint, int(settings.LOG_MB * 2**20), only_reopens)
        if found or self._has_rows:
            record(found)
            self._has_rows = bool(found)


@contextmanager
def _logging_errors(member: Member, doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        expected = isinstance(error, OSError)
        logger.error("Could not %s the log of %s: %s", doing, member, error, exc_info=not expected)
