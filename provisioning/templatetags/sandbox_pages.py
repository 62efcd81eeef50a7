"""Tells a sandbox's team what operators are doing to its shared deployment."""

from django import template

from provisioning.models import Database, OperationKind

register = template.Library()

# Only operators may read these operations' own titles and reasons.
RESTARTS = "It restarts once, and drivers reconnect by themselves."
WORK: dict[str, str] = {
    OperationKind.CHANGE_VERSION: f"An operator is changing its server to MongoDB {{version}}. {RESTARTS}",
    OperationKind.RESTART: f"An operator is maintaining its server. {RESTARTS}",
    OperationKind.SET_OPTIONS: "An operator is changing its server's settings. It may restart once.",
    OperationKind.CHANGE_TLS: "An operator is changing TLS on its server, which restarts up to three times.",
    OperationKind.FINALIZE_VERSION: "An operator is finalizing its server's version. Writes may pause.",
    OperationKind.BACKUP: "Its server is being backed up. Writes may pause.",
}


@register.simple_tag
def shared_work(sandbox: Database) -> str:
    work = sandbox.deployment.operations.active().on_members().filter(kind__in=WORK).first()
    return WORK[work.kind].format(version=work.params.get("version")) if work else ""
