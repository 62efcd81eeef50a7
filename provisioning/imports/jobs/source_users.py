"""Reads a source's users for `users.bring`, in a subprocess: see imports/questions.py."""

from typing import Any

from provisioning.domain.source_users import Survey
from provisioning.drivers import source_users, sources
from provisioning.imports.jobs.answers import answer


def _survey(pasted: str, databases: list[str], **guard: Any) -> Survey:
    with sources.primary(pasted, **guard).client() as client:
        return source_users.survey(client, databases)


if __name__ == "__main__":
    answer(_survey)
