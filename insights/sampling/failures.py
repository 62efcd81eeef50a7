"""Distinguishes a member that is down from one that monitoring cannot see."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from pymongo.errors import ConnectionFailure, OperationFailure, PyMongoError

from insights.mongo_errors import LOGIN_REFUSED, NOT_ALLOWED
from insights.readings import SampleError
from insights.sampling.status import Answer, role_in_hello
from provisioning.domain.observation import MemberRole
from provisioning.drivers.connections import Endpoint, command

ATLAS_ERROR = 8000
# Members send each other a heartbeat every 2 s.
HEARD_WITHIN_SECONDS = 2.5


@dataclass(frozen=True)
class Failure:
    trouble: SampleError
    # Never the driver's own text, which can quote a command or a user's name.
    sentence: str


def classify(address: str, error: Exception) -> Failure:
    code = error.code if isinstance(error, OperationFailure) else None
    if code == LOGIN_REFUSED or (code == ATLAS_ERROR and "auth" in str(error).lower()):
        return Failure(SampleError.LOGIN_REFUSED, f"{address} refuses Changeover's login.")
    if code == NOT_ALLOWED:
        sentence = f"{address} does not let Changeover read its status: it needs a user with the role "
        return Failure(SampleError.NOT_PERMITTED, sentence + "clusterMonitor.")
    if isinstance(error, ConnectionFailure) and "[SSL" in str(error):
        return Failure(
            SampleError.OUT_OF_REACH, f"TLS with {address} fails. Check the certificates and the CA."
        )
    if isinstance(error, PyMongoError) and error.timeout:
        return Failure(SampleError.NO_ANSWER, f"{address} does not answer in time.")
    if isinstance(error, ConnectionFailure):
        return Failure(SampleError.NO_ANSWER, f"{address} does not answer.")
    cause = f"MongoDB error {code}" if code else type(error).__name__
    return Failure(SampleError.UNREADABLE, f"The status of {address} cannot be read ({cause}).")


def without_login(endpoint: Endpoint) -> Endpoint:
    return Endpoint(endpoint.address, tuple(pair for pair in endpoint.login if pair[0].startswith("tls")))


def role_without_login(endpoint: Endpoint, timeout: float) -> MemberRole:
    return role_in_hello(command(without_login(endpoint), {"hello": 1}, timeout))


def role_seen_by_peers(address: str, witnesses: Sequence[Endpoint], silent_since: float) -> MemberRole | None:
    """Return the role of a member that does not answer us, if another member has heard from it since."""
    if not _as_heard(address, witnesses):
        return None
    # That heartbeat may have been its last. Ask again once it would be too old to count.
    time.sleep(max(0.0, silent_since + HEARD_WITHIN_SECONDS + 0.5 - time.monotonic()))
    return _as_heard(address, witnesses)


def _as_heard(address: str, witnesses: Sequence[Endpoint]) -> MemberRole | None:
    for witness in witnesses[:2]:
        with suppress(PyMongoError):
            return role_heard(command(witness, {"replSetGetStatus": 1}, timeout=1), address)
    return None


def role_heard(set_status: Answer, address: str) -> MemberRole | None:
    entry = next((entry for entry in set_status["members"] if entry["name"] == address), None)
    if not entry or not entry["health"] or "lastHeartbeatRecv" not in entry:
        return None
    silence = (set_status["date"] - entry["lastHeartbeatRecv"]).total_seconds()
    return MemberRole.of_state(entry["state"]) if silence <= HEARD_WITHIN_SECONDS else None
