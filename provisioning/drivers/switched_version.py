"""A note that a change by copy gave a member another version's files, before its row can say so."""

from pathlib import Path

from controlplane.files import write_atomically

NAME = "switched-to"


def note(folder: Path, operation_id: str, version: str) -> None:
    write_atomically(folder / NAME, f"{operation_id} {version}", durable=True)


def noted_in(folder: Path) -> list[str]:
    """Returns the operation's id and the version, or nothing."""
    return (folder / NAME).read_text().split() if (folder / NAME).exists() else []


def forget(folder: Path) -> None:
    (folder / NAME).unlink(missing_ok=True)
