"""A client for Changeover's REST API."""

from changeover_client.client import Client
from changeover_client.errors import BadInput, ChangeoverError, Denied, NotFound, Refused, Unreachable
from changeover_client.names import find_database
from changeover_client.waiting import wait

__all__ = [
    "BadInput",
    "ChangeoverError",
    "Client",
    "Denied",
    "NotFound",
    "Refused",
    "Unreachable",
    "find_database",
    "wait",
]
