from provisioning.models.catalogue import Channel, Plan, Source, Version
from provisioning.models.databases import Database, DatabaseUser
from provisioning.models.deployments import Deployment, DeploymentState, Host, Loan, Member, Topology
from provisioning.models.operations import Operation, OperationKind, OperationState, Step, StepState

__all__ = [
    "Channel",
    "Database",
    "DatabaseUser",
    "Deployment",
    "DeploymentState",
    "Host",
    "Loan",
    "Member",
    "Operation",
    "OperationKind",
    "OperationState",
    "Plan",
    "Source",
    "Step",
    "StepState",
    "Topology",
    "Version",
]
