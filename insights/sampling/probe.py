"""Samples one member, and remembers what the next sample needs."""

import logging
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from bson.raw_bson import DEFAULT_RAW_BSON_OPTIONS
from django.conf import settings
from django.utils import timezone
from pymongo.errors import OperationFailure, PyMongoError

from insights.readings import MemberReading, SampleError
from insights.sampling import failures, status, survey
from insights.sampling.samples import Sample, Sizes, Target
from provisioning.domain.layout import MemberConfig
from provisioning.domain.observation import MemberRole
from provisioning.drivers.connections import Client, Endpoint, connected

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 3.0
# replSetGetStatus's errors: NoReplicationEnabled, InvalidReplicaSetConfig and NotYetInitialized.
ROLE_BY_ERROR = {76: MemberRole.STANDALONE, 93: MemberRole.RECOVERING, 94: MemberRole.STARTING}
# A survey that takes a second is not repeated for a hundred.
SURVEY_REST_FACTOR = 100
LONGEST_SURVEY_REST_SECONDS = 600


@dataclass(frozen=True)
class ReplicaState:
    """A member's role, term and lag, and its view of the set."""

    role: MemberRole
    term: int = 0
    lag: float | None = None
    confs: Mapping[str, MemberConfig] = field(default_factory=dict)
    sees_primary: bool | None = None
    is_too_stale: bool | None = None


class Probe:
    """Samples one member. At most one `sample` and one `survey` run at a time."""

    def __init__(self) -> None:
        self.last: MemberReading | None = None
        self._counters: status.Counters | None = None
        self._forget_process()

    def _forget_process(self) -> None:
        """Forget what is known of the process.

        A restart can bring another version, machine or configuration.
        """
        self._request = status.FULL_REQUEST
        self._seats: dict[str, MemberConfig] = {}
        self._seats_version: tuple[int, int] | None = None
        self._cores: int | None = None
        self._oplog_full: bool | None = None
        self._disk: survey.Disk | None = None
        self._survey_due_at = 0.0

    def sample(self, target: Target, at: datetime, witnesses: Sequence[Endpoint] = ()) -> Sample:
        """Sample the member. It never raises: a failure is recorded in the sample."""
        began = time.monotonic()
        try:
            sample = (
                self._read_without_login(target, at)
                if _has_no_usable_login(target)
                else self._read(target, at)
            )
        except Exception as error:
            if not isinstance(error, PyMongoError) and not (self.last and self.last.trouble):
                logger.exception("Cannot sample %s", target.address)
            sample = Sample(target, _failed(target, at, error, witnesses, began))
        self.last = sample.reading
        return sample

    @property
    def survey_is_due(self) -> bool:
        has_figures = self.last is not None and self.last.uptime is not None
        return has_figures and time.monotonic() >= self._survey_due_at

    def survey(self, target: Target) -> Sizes | None:
        began, at = time.monotonic(), timezone.now()
        sizes = None
        self._cores = self._cores or survey.ask(target.endpoint, survey.cores)
        if self.last and self.last.oplog_window is not None:
            self._oplog_full = survey.ask(target.endpoint, survey.oplog_is_full)
        if not target.data_folder:
            self._disk = survey.ask(target.endpoint, survey.disk)
        # Only a router knows the sizes of a whole cluster.
        if target.is_router or (self.last and self.last.leads and not target.part):
            sizes = survey.ask(target.endpoint, survey.sizes, survey.SIZES_TIMEOUT_SECONDS)
        rest = min(SURVEY_REST_FACTOR * (time.monotonic() - began), LONGEST_SURVEY_REST_SECONDS)
        # Half a round early, or jitter would often put it off for a whole one.
        self._survey_due_at = began + max(settings.SURVEY_SECONDS - settings.SAMPLE_SECONDS / 2, rest)
        return None if sizes is None else Sizes(target.deployment.id, at, sizes)

    def _read_without_login(self, target: Target, at: datetime) -> Sample:
        role = failures.role_without_login(target.endpoint, TIMEOUT_SECONDS)
        return Sample(target, MemberReading(target.address, at, role))

    def _read(self, target: Target, at: datetime) -> Sample:
        with connected(target.endpoint, TIMEOUT_SECONDS) as client:
            # Most of it is the storage engine's, and only what is looked at gets decoded.
            answer = client.admin.command(dict(self._request), codec_options=DEFAULT_RAW_BSON_OPTIONS)
            if self._request is status.FULL_REQUEST:
                self._request = status.trimmed_request(answer)
            rates = self._rates(status.Counters.of(answer, time.monotonic()))
            replica_state = self._replica_state(client, target)
        reading = MemberReading(
            target.address,
            at,
            replica_state.role,
            lag=replica_state.lag,
            sees_primary=replica_state.sees_primary,
            oplog_full=self._oplog_full,
            **status.level_figures(answer),
            **status.rate_figures(rates, self._cores),
            **_disk_figures(_local_disk(target) or self._disk),
        )
        fcv = status.settled_fcv(answer)
        return Sample(
            target, reading, fcv, replica_state.term, replica_state.confs, replica_state.is_too_stale
        )

    def _rates(self, counters: status.Counters) -> dict[str, Any]:
        earlier, self._counters = self._counters, counters
        if not earlier:
            return {}
        if not counters.continues(earlier):
            self._forget_process()
        # An average over an outage would be drawn as if it had all happened at its end.
        is_recent = counters.read_at - earlier.read_at <= settings.SAMPLE_STALE_SECONDS
        return counters.rates_since(earlier) if is_recent else {}

    def _replica_state(self, client: Client, target: Target) -> ReplicaState:
        if target.is_router:
            return ReplicaState(MemberRole.ROUTER)
        try:
            answer = client.admin.command("replSetGetStatus")
        except OperationFailure as error:
            if error.code not in ROLE_BY_ERROR:
                raise
            return ReplicaState(ROLE_BY_ERROR[error.code])
        own = status.own_entry(answer)
        version = (own.get("configTerm", 0), own["configVersion"])
        if version != self._seats_version:
            self._seats, self._seats_version = read_member_configs(client), version
        role = MemberRole.of_state(answer["myState"])
        lag = status.lag_of(answer, self._seats.get(own["name"], MemberConfig()).delay)
        sees_primary = status.primary_entry(answer) is not None
        # The address may have passed to another set, whose term and members are not this one's.
        if answer["set"] != target.set_name:
            return ReplicaState(role, lag=lag, sees_primary=sees_primary)
        return ReplicaState(role, answer["term"], lag, self._seats, sees_primary, status.is_too_stale(answer))


def read_member_configs(client: Client) -> dict[str, MemberConfig]:
    """Read each member's settings from the set's configuration, because `hello` leaves out hidden members."""
    members = client.admin.command("replSetGetConfig")["config"]["members"]
    return {
        # Before 5.0 the delay had another name.
        fields["host"]: MemberConfig.from_mongo({"secondaryDelaySecs": fields.get("slaveDelay", 0)} | fields)
        for fields in members
    }


def _has_no_usable_login(target: Target) -> bool:
    """Return whether no login of ours can work. An arbiter has no users, so only the set's key opens it."""
    has_login = target.endpoint != failures.without_login(target.endpoint)
    return target.conf.arbiter and not target.deployment.managed and has_login


def _failed(
    target: Target, at: datetime, error: Exception, witnesses: Sequence[Endpoint], began: float
) -> MemberReading:
    failure = failures.classify(target.address, error)
    reading = MemberReading(
        target.address,
        at,
        MemberRole.DOWN,
        trouble=failure.trouble,
        error=failure.sentence,
        # A full disk is a likely reason for the silence.
        **_disk_figures(_local_disk(target)),
    )
    if failure.trouble != SampleError.NO_ANSWER:
        with suppress(PyMongoError, OSError, ValueError):
            return replace(reading, role=failures.role_without_login(target.endpoint, TIMEOUT_SECONDS))
    if role := failures.role_seen_by_peers(target.address, witnesses, began):
        sentence = f"{failure.sentence} The other members can still reach it."
        return replace(reading, role=role, trouble=SampleError.OUT_OF_REACH, error=sentence)
    return reading


def _local_disk(target: Target) -> survey.Disk | None:
    if target.data_folder:
        with suppress(OSError):
            usage = shutil.disk_usage(target.data_folder)
            return survey.Disk(usage.total - usage.free, usage.total)
    return None


def _disk_figures(disk: survey.Disk | None) -> dict[str, Any]:
    return {"disk_used": disk.used, "disk_total": disk.total} if disk else {}
