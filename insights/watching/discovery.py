"""Finds out what stands behind a connection string, and whether it can be watched."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from pymongo.errors import ConfigurationError, PyMongoError

from controlplane.refusals import Refusal
from insights.readings import SampleError
from insights.sampling import failures, status
from insights.sampling.probe import read_member_configs
from provisioning.domain.layout import MemberConfig
from provisioning.drivers.connections import Document, Endpoint, command, connected
from provisioning.drivers.uri import ConnectionString

TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class Discovery:
    # Empty for a standalone.
    replica_set: str
    version: str
    fcv: str
    confs: dict[str, MemberConfig]


def discover(given: ConnectionString) -> Discovery:
    hellos = _greet(given)
    _check_one_deployment(given, hellos)
    address = max(hellos, key=lambda seed: _fitness(hellos[seed]))
    hello = hellos[address]
    if hello.get("arbiterOnly") and hello.get("primary"):
        # An arbiter holds no users, but knows who does.
        return discover(replace(given, hosts=(hello["primary"],)))
    try:
        found = _inspect(Endpoint(address, given.login), hello.get("setName", ""))
    except (PyMongoError, OSError, ValueError) as error:
        raise _refusal(given, address, error) from None
    if not hellos.keys() & found.confs.keys():
        _check_own_names(replace(given, hosts=tuple(found.confs)))
    return found


def _fitness(hello: Document) -> tuple[bool, bool]:
    return bool(hello.get("isWritablePrimary")), bool(hello.get("secondary"))


def _greet(given: ConnectionString) -> dict[str, Document]:
    """Return `hello` from each host that answers, and refuse if none does."""
    with ThreadPoolExecutor(len(given.hosts)) as pool:
        answers = dict(zip(given.hosts, pool.map(lambda host: _hello(host, given), given.hosts), strict=True))
    if hellos := {host: answer for host, answer in answers.items() if isinstance(answer, dict)}:
        return hellos
    address, error = next(iter(answers.items()))
    raise _refusal(given, address, error)  # type: ignore[arg-type]


def _hello(address: str, given: ConnectionString) -> Document | Exception:
    try:
        return command(failures.without_login(Endpoint(address, given.login)), {"hello": 1}, TIMEOUT_SECONDS)
    except (PyMongoError, OSError, ValueError) as error:
        return error


def _check_one_deployment(given: ConnectionString, hellos: dict[str, Document]) -> None:
    for address, hello in hellos.items():
        if hello.get("msg") == "isdbgrid":
            cause = f"{address} is a mongos, the router of a sharded cluster, which cannot be watched whole."
            raise _no("sharded_cluster", f"{cause} Watch each shard's replica set by its own members.")
    names = {hello["setName"] for hello in hellos.values() if "setName" in hello}
    standalones = [a for a, hello in hellos.items() if not hello.keys() & {"setName", "isreplicaset"}]
    if len(names) + len(standalones) > 1:
        raise _no("several_deployments", "These hosts are not one replica set. Watch each deployment alone.")
    if not names and not standalones:
        raise _no("not_initiated", f"{next(iter(hellos))} is not in a replica set yet. Initiate it first.")
    if (wanted := given.options.get("replicaSet")) and wanted not in names:
        actual = f"in the replica set {names.pop()}" if names else "a standalone"
        raise _no("wrong_replica_set", f"{next(iter(hellos))} is {actual}. Correct the option replicaSet.")


def _inspect(endpoint: Endpoint, replica_set: str) -> Discovery:
    """Run the commands that sampling will run, so that a missing privilege shows now."""
    with connected(endpoint, TIMEOUT_SECONDS) as client:
        answer = client.admin.command(dict(status.FULL_REQUEST))
        if replica_set:
            client.admin.command("replSetGetStatus")
        confs = read_member_configs(client) if replica_set else {endpoint.address: MemberConfig()}
    return Discovery(replica_set, answer["version"], status.settled_fcv(answer), confs)


def _check_own_names(members: ConnectionString) -> None:
    """Refuse a set whose members do not answer by their own names.

    Through a tunnel or a container's port it answers, yet every member would be sampled as down.
    """
    try:
        _greet(members)
    except Refusal:
        cause = f"The set calls its members {', '.join(members.hosts)}, and none answers by that name."
        raise _no("members_unreachable", f"{cause} Make those names reachable from Changeover.") from None


def _refusal(given: ConnectionString, address: str, error: Exception) -> Refusal:
    if isinstance(error, ConfigurationError) and "wire version" in str(error):
        return _no("unsupported_version", f"{address} runs a MongoDB older than 4.4.")
    if isinstance(error, ValueError) and "SASLprep" in str(error):
        cause = (
            "The password holds a character that SCRAM-SHA-256 does not allow, such as a tab or a line break."
        )
        return _no("invalid_password", f"{cause} Check that it was copied and escaped correctly.")
    if isinstance(error, ConfigurationError | OSError | ValueError):
        cause = "The options for logging in and TLS do not fit together, or name a file that Changeover"
        return _no("invalid_uri", f"{cause} cannot read. Files are looked for on the control plane's host.")
    failure = failures.classify(address, error)
    advice = {
        SampleError.NO_ANSWER: " Check the host and port, the firewall, and whether it needs tls=true.",
        SampleError.LOGIN_REFUSED: " Check the password, and that the user is in the database "
        f"{given.auth_source} (the option authSource).",
    }
    return _no(failure.trouble.value, failure.sentence + advice.get(failure.trouble, ""))


def _no(code: str, cause: str) -> Refusal:
    return Refusal(code, cause, field="uri")
