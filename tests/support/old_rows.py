"""Rows that a restored control plane finds out of date."""

from controlplane.accounts import record
from provisioning.hosts import after_restore, inventory
from provisioning.runtime import members


def folder_of(member):
    return members.mongod_of(member).folder


def restore():
    """In a home that knows every account."""
    record.catch_up()
    return " ".join([*after_restore.cancel_stale_work(), *inventory.take_if_due()])
