"""Reads a source's users for `users.bring`, in a subprocess: see imports/questions.py."""

from provisioning.domain.source_users import Survey
from provisioning.drivers import source_users, sources
from provisioning.imports.jobs.answers import answer
from provisioning.imports.jobs.types import UsersArgs


def _look(args: UsersArgs) -> Survey:
    place = args.origin.find()
    with sources.in_our_words(place), place.client() as client:
        return source_users.survey(client, args.databases)


if __name__ == "__main__":
    answer(UsersArgs, _look)
