"""Namespaces on servers of the test's own, reached as a customer and as the control plane."""

import uuid
from dataclasses import dataclass, field
from urllib.parse import quote

from provisioning.drivers import customers
from provisioning.drivers.connections import Access
from provisioning.drivers.dumps import NamespaceAddress
from tests.support.plain_set import PASSWORD, PlainSet


@dataclass
class Namespace:
    servers: PlainSet
    name: str = field(default_factory=lambda: f"app_{uuid.uuid4().hex[:8]}")

    def __post_init__(self):
        self.hosts = tuple(member.address for member in self.servers.members)
        self.replica_set = self.servers.name if self.servers.layout else ""
        self.primary = Access(self.servers.key, "").member(self.servers.primary().address)
        customers.create_user(self.primary, self.name, "app", PASSWORD)

    @property
    def uri(self):
        return f"mongodb://app:{quote(PASSWORD, safe='')}@{','.join(self.hosts)}/{self.name}"

    @property
    def database(self):
        return self.servers.client()[self.name]

    @property
    def as_system(self):
        return NamespaceAddress(self.hosts, self.name, self.primary.login, self.replica_set)

    @property
    def as_customer(self):
        login = (("username", "app"), ("password", PASSWORD), ("authSource", self.name))
        return NamespaceAddress(self.hosts, self.name, login, self.replica_set)
