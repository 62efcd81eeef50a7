"""Where backups are kept, and their timings."""

from typing import Any

from controlplane.settings.base import HOME, env
from controlplane.settings.numbers import number
from controlplane.text import bare


def _bucket() -> str:
    return bare(env.str("CHANGEOVER_BACKUP_BUCKET", ""))


# With a bucket, a new database is safe from the loss of its host only once it has a backup.
FIRST_BACKUP_SECONDS = number("CHANGEOVER_FIRST_BACKUP_SECONDS", 15 if _bucket() else 900, minimum=0)
BACKUPS_PER_HOST = int(number("CHANGEOVER_BACKUPS_PER_HOST", 2, minimum=1, whole=True))
OPLOG_SLICE_SECONDS = number("CHANGEOVER_OPLOG_SLICE_SECONDS", 10, minimum=1)
LAST_BACKUP_DAYS = int(number("CHANGEOVER_LAST_BACKUP_DAYS", 14, minimum=0, whole=True))


def _store() -> dict[str, Any]:
    if not _bucket():
        return {"BACKEND": "controlplane.storage.DurableFolder", "OPTIONS": {"location": HOME.backups}}
    from botocore.config import Config  # Only here, as it costs every process memory.

    bucket, _, prefix = _bucket().removeprefix("s3://").strip("/").partition("/")
    # Not every S3-compatible store knows the newer checksums, and each object has our own.
    checksums = {
        "request_checksum_calculation": "when_required",
        "response_checksum_validation": "when_required",
    }
    options = {
        "bucket_name": bucket,
        "location": prefix,
        "endpoint_url": bare(env.str("CHANGEOVER_BACKUP_ENDPOINT", "")) or None,
        # Otherwise a .gz part is stored with Content-Encoding: gzip, which some stores undo as they serve it.
        "object_parameters": {"ContentType": "application/octet-stream"},
        "client_config": Config(
            connect_timeout=10, read_timeout=60, retries={"max_attempts": 2}, **checksums
        ),
    }
    return {"BACKEND": "storages.backends.s3.S3Storage", "OPTIONS": options}


STORAGES = {
    "default": {"BACKEND": "django.core.files.storage.FileSystemStorage"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
    "backups": _store(),
}
