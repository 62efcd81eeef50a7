from provisioning.models.backups import Backup, BackupKey, BackupPolicy, BackupState, Occasion, OplogSlice
from provisioning.models.billing import FormerPlan, FormerPrice, PausedPeriod, StoragePeak
from provisioning.models.catalogue import Channel, Plan, Source, Version
from provisioning.models.certificates import Authority, Certificate
from provisioning.models.databases import Database
from provisioning.models.deployments import PAUSE_STATES, Deployment, DeploymentState, Loan, Member, Topology
from provisioning.models.dns import DnsRecord
from provisioning.models.hosts import Host
from provisioning.models.logins import DatabaseUser, Rights
from provisioning.models.operations import Operation, OperationKind, OperationState, StepState, TimelineEntry
from provisioning.models.options import AllowedOption
from provisioning.models.source_watches import SourceWatch

__all__ = [
    "PAUSE_STATES",
    "AllowedOption",
    "Authority",
    "Backup",
    "BackupKey",
    "BackupPolicy",
    "BackupState",
    "Certificate",
    "Channel",
    "Database",
    "DatabaseUser",
    "Deployment",
    "DeploymentState",
    "DnsRecord",
    "FormerPlan",
    "FormerPrice",
    "Host",
    "Loan",
    "Member",
    "Occasion",
    "Operation",
    "OperationKind",
    "OperationState",
    "OplogSlice",
    "PausedPeriod",
    "Plan",
    "Rights",
    "Source",
    "SourceWatch",
    "StepState",
    "StoragePeak",
    "TimelineEntry",
    "Topology",
    "Version",
]
