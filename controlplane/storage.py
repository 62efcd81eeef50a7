from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.files.storage import FileSystemStorage

from controlplane.files import flush_to_disk


class DurableFolder(FileSystemStorage):
    """File storage whose saved files survive a power cut."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_overwrite=True, file_permissions_mode=0o600, **options)

    def _save(self, name: str, content: File) -> str:
        saved = super()._save(name, content)  # type: ignore[misc]
        for path in (Path(saved), *Path(saved).parents):
            flush_to_disk(self.location / path)
        return saved
