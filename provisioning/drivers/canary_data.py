"""Where the canary writes: in the server's own `config` database, away from the customer's data.

The collection is made with the deployment, and stays. Making one holds up every majority write until its
files are on disk, which takes a second on a busy one.
"""

from collections.abc import Sequence
from contextlib import suppress

from pymongo.collection import Collection
from pymongo.errors import CollectionInvalid

from provisioning.domain.grants import CANARY_PREFIX
from provisioning.drivers.connections import Client, Document, Endpoint, connected


def beats(client: Client, shard: str = "") -> Collection[Document]:
    return client[CANARY_PREFIX + shard].beats if shard else client.config.changeover_canary


def prepare(primary: Endpoint, shard: str = "") -> None:
    with connected(primary, 20) as client, suppress(CollectionInvalid):
        collection = beats(client, shard)
        if shard:
            client.admin.command("enableSharding", collection.database.name, primaryShard=shard)
        collection.database.create_collection(collection.name)


def clear(client: Client, shards: Sequence[str] = ()) -> None:
    for shard in shards or [""]:
        beats(client, shard).delete_many({})
