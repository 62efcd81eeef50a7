"""What the store says of itself, for someone who has nothing else."""

import json
from pathlib import Path

from provisioning.drivers import store
from provisioning.models import Database

README = "README.txt"


def write(folder: str, installation: str) -> None:
    store.put(README, Path(__file__).with_name(README).read_bytes())
    store.put(f"{folder}/databases-{installation}.json.age", _databases().encode())


def _databases() -> str:
    """Lists the databases, one to a line. A sandbox's data is in its shared deployment's folder."""
    rows = Database.objects.filter(is_scratch=False, deployment__managed=True)
    shared = dict(rows.filter(is_sandbox=False, deployment__is_shared=True).values_list("deployment", "pk"))
    columns = ("pk", "name", "team__name", "namespace", "is_sandbox", "deployment", "deleted_at")
    lines = (
        {"folder": str(pk), "name": name, "team": team, "namespace": namespace}
        | ({"shared_folder": str(shared.get(deployment))} if is_sandbox else {})
        | ({"deleted_at": deleted_at.isoformat()} if deleted_at else {})
        for pk, name, team, namespace, is_sandbox, deployment, deleted_at in rows.values_list(*columns)
    )
    return "[\n" + ",\n".join(json.dumps(line, ensure_ascii=False) for line in lines) + "\n]\n"
