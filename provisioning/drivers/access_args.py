"""The base of the arguments of every job that connects to a deployment."""

from msgspec import Struct

from provisioning.drivers.connections import Access


class AccessArgs(Struct):
    """The fields of an `Access`, which are stored at the same level as the job's own."""

    key: str
    ca_file: str

    def __repr__(self) -> str:
        # The key is a password.
        return f"{type(self).__name__}(...)"

    @property
    def access(self) -> Access:
        return Access(self.key, self.ca_file)
