"""A database's name inside MongoDB, and its replica set's."""

import re
import unicodedata
from uuid import UUID

RESERVED = ("admin", "config", "local", "changeover_canary")
# MongoDB allows 63 bytes; some hosted services, to which a customer may move, allow 38.
MAX_LENGTH = 38


def set_name_for(deployment_id: UUID) -> str:
    return f"rs-{deployment_id.hex[:8]}"


def namespace_for(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    namespace = re.sub(r"[^a-z0-9_-]+", "_", plain)[:MAX_LENGTH].strip("_-") or "app"
    return f"{namespace}_db" if namespace in RESERVED else namespace
