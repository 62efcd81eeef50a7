"""Where the canary writes: in the server's own `config` database, away from the customer's data.

The collection is made with the deployment, and stays. Making one holds up every majority write until its
files are on disk, which takes a second on a busy one.
"""

from contextlib import suppress

from pymongo.collection import Collection
from pymongo.errors import CollectionInvalid

from provisioning.drivers.connections import Client, Document, Endpoint, connected


def beats(client: Client) -> Collection[Document]:
    return client.config.changeover_canary


def prepare(primary: Endpoint) -> None:
    with connected(primary, 20) as client, suppress(CollectionInvalid):
        client.config.create_collection(beats(client).name)


def clear(client: Client) -> None:
    beats(client).delete_many({})
    # Where the canary of a roll that an earlier release began writes.
    client.drop_database("changeover_canary")
