"""Changes a deployment's TLS mode, and lists its clients. The caller has checked the user's role."""

from controlplane.pool import MEMBERS, take_slot
from controlplane.refusals import Conflict, Refusal
from provisioning.domain.clients import Client, merged
from provisioning.domain.tls import TlsMode
from provisioning.models import Deployment, Host, Operation, OperationKind
from provisioning.rolling import services as rolling
from provisioning.rolling.params import TlsParams
from provisioning.rolling.workflows import CHANGE_TLS
from provisioning.runtime import clients, hosts, readiness
from provisioning.runtime.host_rpc import call_host
from provisioning.runtime.operations import Requester

ANSWER_SECONDS = 20
TITLES = {
    TlsMode.OFF: "Turn TLS off for {}",
    TlsMode.OPTIONAL: "Make TLS optional for {}",
    TlsMode.REQUIRED: "Require TLS for {}",
}


def change(by: Requester, deployment: Deployment, mode: str, accept_disconnects: bool = False) -> Operation:
    database = readiness.database_of(deployment)
    if earlier := deployment.operations.unfinished().filter(kind=OperationKind.CHANGE_TLS).first():
        raise Conflict("change_in_progress", f"“{earlier}” is already under way. Wait for it, or cancel it.")
    if mode == deployment.tls:
        raise Refusal("same_tls", f"TLS is {mode} already.", field="mode")
    # The roll checks the clients again, just before it stops accepting one kind of connection.
    is_checked = mode != TlsMode.OPTIONAL and not accept_disconnects
    if is_checked and (cause := clients.why_not(clients_of(deployment), needs_tls=mode == TlsMode.REQUIRED)):
        raise Conflict("would_disconnect", cause)
    params = TlsParams(mode, deployment.tls, accept_disconnects)
    return rolling.request(by, deployment, CHANGE_TLS, TITLES[TlsMode(mode)].format(database), params)


def clients_of(deployment: Deployment) -> list[Client]:
    readiness.require_changeable(deployment)
    take_slot(deployment.team_id, MEMBERS)
    return merged(
        client for host in hosts.hosts_of(deployment) for client in _clients_on_host(host, deployment)
    )


def _clients_on_host(host: Host, deployment: Deployment) -> list[Client]:
    answer = call_host(host, "provisioning.tasks.list_clients", str(deployment.pk), seconds=ANSWER_SECONDS)
    if answer is None:
        cause = f"There is no answer from {host.address}, so it is not known who is connected."
        raise Conflict(
            "clients_unknown", f"{cause} Try again soon. To make a change anyway, accept the disconnects."
        )
    return [Client(**client) for client in answer]
