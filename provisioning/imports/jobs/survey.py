"""The check before a live migration. Reads its arguments as JSON on standard input, and prints JSON."""

import pymongo

from controlplane.text import one_line
from provisioning.domain.checks import Check, Result
from provisioning.drivers import source_users, sources
from provisioning.follower import survey
from provisioning.imports.jobs.answers import answer
from provisioning.imports.jobs.types import Survey, SurveyArgs

SECONDS = 35


def look(args: SurveyArgs) -> Survey:
    place = args.origin.find()
    with sources.in_our_words(place), pymongo.timeout(SECONDS), place.client() as client:
        found = survey.Source(client, args.databases, place.namespace, is_own=bool(args.origin.own))
        checks = found.checks(args.version, args.is_cluster)
        if args.users and args.origin.own:
            checks.append(
                Check("users", Result.PASSED, "Every user is copied, with its password and its role.")
            )
        elif args.users:
            checks += source_users.survey(client, found.databases).checks
    checks = [Check(each.name, each.result, one_line(each.detail)) for each in checks]
    return Survey(checks, found.databases, found.megabytes)


if __name__ == "__main__":
    answer(SurveyArgs, look)
