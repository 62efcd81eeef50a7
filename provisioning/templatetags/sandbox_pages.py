"""Tells a sandbox's team what operators are doing to its shared deployment."""

from django import template

from provisioning.models import Database, OperationKind

register = template.Library()

# Only operators may read these operations' own titles and reasons. Each has what a standalone adds.
RESTARTS = "It restarts once, and drivers reconnect by themselves."
WORK: dict[str, tuple[str, str]] = {
    OperationKind.CHANGE_VERSION: ("An operator is changing its server to MongoDB {version}.", RESTARTS),
    OperationKind.RESTART: ("An operator is maintaining its server.", RESTARTS),
    OperationKind.SET_OPTIONS: ("An operator is changing its server's settings.", "It may restart once."),
    OperationKind.CHANGE_TLS: (
        "An operator is changing TLS on its server.",
        "It restarts up to three times.",
    ),
    OperationKind.FINALIZE_VERSION: ("An operator is finalizing its server's version.", "Writes may pause."),
    OperationKind.BACKUP: ("Its server is being backed up.", "Writes may pause."),
    OperationKind.CONVERT: ("An operator is making its server a replica set.", RESTARTS),
}


@register.simple_tag
def shared_work(sandbox: Database) -> str:
    if not (work := sandbox.deployment.operations.active().on_members().filter(kind__in=WORK).first()):
        return ""
    sentences = WORK[work.kind][: 1 if sandbox.deployment.replica_set else 2]
    return " ".join(sentences).format(version=work.params.get("version"))
