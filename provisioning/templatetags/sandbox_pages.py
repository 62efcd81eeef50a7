"""Tells a sandbox's team what operators are doing to its shared deployment."""

from django import template

from provisioning.models import Database, OperationKind

register = template.Library()

# Only operators may read these operations' own titles and reasons. Each has what a standalone adds.
RESTARTS = "The server restarts once, and drivers reconnect by themselves."
WORK: dict[str, tuple[str, str]] = {
    OperationKind.CHANGE_VERSION: (
        "An operator is changing this sandbox's server to MongoDB {version}.",
        RESTARTS,
    ),
    OperationKind.RESTART: ("An operator is restarting this sandbox's server.", RESTARTS),
    OperationKind.SET_OPTIONS: (
        "An operator is changing the settings of this sandbox's server.",
        "The server may restart once.",
    ),
    OperationKind.CHANGE_TLS: (
        "An operator is changing TLS on this sandbox's server.",
        "The server restarts up to three times.",
    ),
    OperationKind.FINALIZE_VERSION: (
        "An operator is finalizing the version of this sandbox's server.",
        "Writes may pause.",
    ),
    OperationKind.BACKUP: ("This sandbox's server is being backed up.", "Writes may pause."),
    OperationKind.CONVERT: ("An operator is converting this sandbox's server to a replica set.", RESTARTS),
}


@register.simple_tag
def shared_work(sandbox: Database) -> str:
    if not (work := sandbox.deployment.operations.active().on_members().filter(kind__in=WORK).first()):
        return ""
    sentences = WORK[work.kind][: 1 if sandbox.deployment.replica_set else 2]
    return " ".join(sentences).format(version=work.params.get("version"))
