"""Each backup's description in the store, from which its row can be made again without SQL."""

import json
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder

from provisioning.drivers import store
from provisioning.models import Backup

FORMAT = 2
NAME = "backup.json.age"
# They change after the description is written.
LEFT_OUT = ("state", "proven_at", "is_damaged", "is_repository_closed", "download")


class _Encoder(DjangoJSONEncoder):
    def default(self, o: Any) -> Any:
        # Django's own drops the microseconds.
        return o.isoformat() if hasattr(o, "isoformat") else super().default(o)


def write(backup: Backup) -> None:
    """Stores the description. Only a finished backup has one."""
    fields = (field for field in Backup._meta.concrete_fields if field.name not in LEFT_OUT)
    described = {field.attname: field.value_from_object(backup) for field in fields}
    names = {"format": FORMAT, "name": backup.database.name, "namespace": backup.database.namespace}
    names |= {"parts": [part.folder for part in backup.parts]}
    store.put(f"{backup.folder}/{NAME}", json.dumps(names | described, cls=_Encoder, indent=1).encode())


def read(folder: str) -> Backup:
    """Returns the unsaved row of the backup in a folder of the store. Its operation may have no row."""
    described = json.loads(store.read(f"{folder}/{NAME}"))
    # A cluster's backup that lacks a shard must not pass for whole.
    for part in described["parts"]:
        read(part)
    fields = (field for field in Backup._meta.concrete_fields if field.attname in described)
    return Backup(**{field.attname: field.to_python(described[field.attname]) for field in fields})
